"""An attempt's files in the pool's folder. The sandbox is named by the token; the others add these endings to it.

They lie beside the sandbox, so that a job which empties its folder destroys no evidence.
"""

RECORD = ".record"  # locked for as long as a starter has the job
STDOUT = ".stdout"
STDERR = ".stderr"
NEW_FILES = ".outputs"
CANCEL = ".cancel"
