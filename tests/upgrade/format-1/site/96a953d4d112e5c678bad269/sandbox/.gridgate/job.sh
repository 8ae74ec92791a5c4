gg_directory=''
gg_pack=
gg_program="$gg_sandbox"/run.sh
gg_stdin=/dev/null
gg_stdout="$gg_sandbox"/.gridgate/stdout
gg_stderr=/dev/null
with_arguments() { "$@" 6.0 waits @BASE@/work; }
with_streams() { "$@" .gridgate/stdout; }
stays() { case $1 in run.sh | user.proxy | _condor_stdout | _condor_stderr | .job.ad | .machine.ad | .update.ad | .execution_overlay.ad | .chirp.config) ;; *) return 1 ;; esac; }
prepare() {
    chmod 755 ./run.sh &&
    chmod 644 ./data &&
    { remember_files || :; }
}
finish() {
    list_new_files
}
gg_path=$PATH
with_variables() {
    "$@" \
        _CONDOR_SCRATCH_DIR="$gg_sandbox" \
        TMPDIR="$gg_sandbox" \
        TMP="$gg_sandbox" \
        TEMP="$gg_sandbox" \
        _CONDOR_JOB_IWD="$PWD" \
        OMP_NUM_THREADS=1 \
        MKL_NUM_THREADS=1 \
        OPENBLAS_NUM_THREADS=1 \
        NUMEXPR_NUM_THREADS=1 \
        JULIA_NUM_THREADS=1 \
        TF_NUM_THREADS=1 \
        OMP_THREAD_LIMIT=1 \
        GOMAXPROCS=1 \
        CUBACORES=1 \
        PYTHON_CPU_COUNT=1 \
        ROOT_MAX_THREADS=1 \
        TF_LOOP_PARALLEL_ITERATIONS=1
}
