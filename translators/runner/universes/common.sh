# Leads each of the other scripts. Our variables start with gg_, so that none of the job's is changed.

# Gives up before the payload starts. The errno in the job's record, a site's or the built-in pool's, makes it a hold.
refuse() {
    echo "gridgate: $2" >&2
    for gg_record in "$_CONDOR_SCRATCH_DIR/.gridgate/record" "$_CONDOR_SCRATCH_DIR.record"; do
        [ ! -f "$gg_record" ] || echo "errno=$1" >>"$gg_record"
    done
    exit 126
}
