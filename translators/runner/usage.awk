# From every /proc/PID/stat: the memory in KiB, and the user and system CPU seconds, of the waiter's descendants.
function kibibytes(file, keys,    line, parts, total) {
    while ((getline line <file) > 0) if (line ~ keys) { split(line, parts); total += parts[2] }
    close(file)
    return total
}
{
    pid = $1
    sub(/.*\) /, "")
    parent[pid] = $2; user[pid] = $12 + $14; kernel[pid] = $13 + $15
}
END {
    for (pid in parent) {
        depth = 0
        for (above = pid; above in parent && above != waiter && depth++ < 1000; above = parent[above]) continue
        if (above != waiter) continue
        members[pid] = kibibytes("/proc/" pid "/status", "^(RssAnon|RssShmem|VmSwap):")
        memory += members[pid]; users += user[pid]; kernels += kernel[pid]; count++
    }
    # Counting a shared page once costs far more, so it is done only for a new peak.
    if (count > 2 && memory > peak) {
        memory = 0
        for (pid in members) {
            share = kibibytes("/proc/" pid "/smaps_rollup", "^(Pss_Anon|Pss_Shmem|SwapPss):")
            memory += share ? share : members[pid]
        }
    }
    printf "%.0f %.0f %.0f\n", memory, users / 100, kernels / 100
}
