"""Job attributes that hold what HTCondor has no attribute for. Stored jobs have them, so the names can't change."""

EXECUTABLE_COPY = "GridgateExecutable"
CHECKPOINT_FOLDER = "GridgateCheckpointFolder"
INHERITED = "GridgateInherited"
INPUTS = "GridgateInputs"  # (source, name) pairs, where TransferInput can't say them
OUTPUTS = "GridgateOutputs"  # likewise for TransferOutput
EXECUTABLE_INPUTS = "GridgateExecutableInputs"
CPU_TIME = "GridgateCpuTime"
TASKS_PER_NODE = "GridgateTasksPerNode"
ANY_NODES = "GridgateAnyNodes"  # xRSL's `count` came with no `countpernode`
INTERPRETER = "GridgateInterpreter"  # the `#!` line of an imported sbatch script
LOCAL_ENVIRONMENT = "GridgateLocalEnvironment"  # variables that only the built-in pool sets
TOOL_PATH = "GridgateToolPath"  # where the built-in pool looks for java, Xvfb and container runtimes
MEMORY_STEPS = "GridgateRetryRequestMemory"  # the MiB to ask for on each later try
USE_PROXY = "GridgateUseProxy"
USE_TOKEN = "GridgateUseToken"
SKIP_FILE_CHECKS = "GridgateSkipFileChecks"
VIRTUAL_DISPLAY = "GridgateVirtualDisplay"
