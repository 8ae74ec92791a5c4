#!/usr/bin/env bash
# Like an HTCondor-CE, which Debian lacks: a schedd on 127.0.0.1:9619 that takes SciTokens, and a job router to
# condor.sh's pool, or for a job with `+Route = "Slurm"` to slurm.sh's cluster.
# Usage: ce.sh start|stop|reset, or ce.sh token SECONDS SCOPE [SUBJECT [AUDIENCE]]
set -euo pipefail
. "${BASH_SOURCE%/*}/common.sh"

ETC=/etc/condor-ce
STATE=/var/lib/condor-ce
PIDFILE=/run/condor-ce/master.pid

configure() {
  install -d -o condor -g condor "$STATE"/{,spool,execute,lock} /var/log/condor-ce /run/condor-ce
  mkdir -p "$ETC"
  trust_issuer "$STATE/cache" condor
  echo "SCITOKENS \"$ISSUER,test-user\" griduser" >"$ETC/mapfile"
  cat >"$ETC/condor_config" <<CONF
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = $STATE
LOCAL_CONFIG_DIR =
LOCK = $STATE/lock
LOG = /var/log/condor-ce
RUN = /run/condor-ce
DAEMON_LIST = MASTER COLLECTOR SCHEDD JOB_ROUTER
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NETWORK_HOSTNAME = localhost
COLLECTOR_HOST = localhost:9619
SHARED_PORT_PORT = 9619
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
MAIL = /bin/true
SCHEDD_SEND_RESCHEDULE = false
SCHEDD_INTERVAL = 2
PERIODIC_EXPR_INTERVAL = 2

UID_DOMAIN = users.htcondor.org
CERTIFICATE_MAPFILE = $ETC/mapfile
SEC_SCITOKENS_CACHE = $STATE/cache
SCITOKENS_SERVER_AUDIENCE = localhost:9619
AUTH_SSL_SERVER_CERTFILE = $PKI/host.pem
AUTH_SSL_SERVER_KEYFILE = $PKI/host.key
AUTH_SSL_SERVER_CADIR = $CERTIFICATES
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_READ_AUTHENTICATION = OPTIONAL
SEC_DEFAULT_AUTHENTICATION_METHODS = FS, SCITOKENS
ALLOW_READ = *
ALLOW_WRITE = *@users.htcondor.org
ALLOW_DAEMON = condor@*
ALLOW_ADMINISTRATOR = root@*, condor@*
QUEUE_SUPER_USER_MAY_IMPERSONATE = .*

JOB_ROUTER_NAME = htcondor-ce
JOB_ROUTER_POLLING_PERIOD = 1
JOB_ROUTER_SOURCE_JOB_CONSTRAINT = target.JobUniverse =?= 5
JOB_ROUTER_SCHEDD2_NAME = ap@localhost
JOB_ROUTER_SCHEDD2_POOL = localhost:9618
JOB_ROUTER_SCHEDD2_SPOOL = /var/spool/condor
JOB_ROUTER_DEFAULT_MAX_IDLE_JOBS_PER_ROUTE = 2000
JOB_ROUTER_DEFAULT_MAX_JOBS_PER_ROUTE = 10000
JOB_ROUTER_ROUTE_NAMES = Slurm Pool
JOB_ROUTER_ROUTE_Slurm @=end
  REQUIREMENTS Route =?= "Slurm"
  UNIVERSE grid
  SET GridResource "batch slurm"
@end
JOB_ROUTER_ROUTE_Pool @=end
  REQUIREMENTS Route is undefined
  UNIVERSE vanilla
@end

# The rest follows a real CE's defaults, and quotes its reasons. It reads maxMemory and xcount, and runs no job twice.
JOB_ROUTER_POST_ROUTE_TRANSFORM_NAMES = Defaults
JOB_ROUTER_TRANSFORM_Defaults @=end
  RENAME /^AuthToken.*\$/ orig_\\0
  DELETE PeriodicRemove
  DELETE TotalSubmitProcs
  EVALSET RequestMemory maxMemory ?: 2000
  EVALSET RequestCpus xcount ?: RequestCpus
  EVALSET remote_SMPGranularity xcount ?: 1
  EVALSET remote_NodeNumber xcount ?: 1
  EVALSET BatchRuntime (60 * maxWallTime) ?: BatchRuntime ?: 86400
@end
RESTARTED = (RoutedToJobId =!= undefined && NumJobStarts > (JobStatus == 1 ? 0 : 1))
SYSTEM_PERIODIC_REMOVE = \$(RESTARTED) || \\
  (JobStatus == 2 && time() - JobCurrentStartDate > (WallSeconds ?: (60 * maxWallTime) ?: BatchRuntime ?: 259200))
SYSTEM_PERIODIC_REMOVE_REASON = strcat("CE job removed by SYSTEM_PERIODIC_REMOVE due to ", \\
  \$(RESTARTED) ? "disabled job retries" : "job exceeded allowed walltime")
# A real CE waits 30 minutes. WallSeconds, above, likewise stands for a site's own limit.
SYSTEM_PERIODIC_HOLD = JobStatus == 1 && RoutedToJobId is undefined && time() - EnteredCurrentStatus > (RouteSeconds ?: 1800)
SYSTEM_PERIODIC_HOLD_REASON = "HTCondor-CE held job due to no matching routes, route job limit, or route failure threshold"
MAX_JOBS_PER_SUBMISSION = 25
MAX_JOBS_PER_OWNER = 60
CONF
  echo 'QUEUE_SUPER_USER_MAY_IMPERSONATE = .*' >/etc/condor/config.d/70-ce
  token 604800 'compute.create compute.read compute.modify compute.cancel' test-user localhost:9619 |
    install -o griduser -m 600 /dev/stdin "$CLIENT/ce.token"
  printf 'export %s\n' CE_SCHEDD=localhost CE_POOL=localhost:9619 "CE_TOKEN_FILE=$CLIENT/ce.token" >"$CLIENT/ce.env"
}

ce() { CONDOR_CONFIG=$ETC/condor_config "$@"; }
ready() { [[ $(ce condor_status -schedd -af Name) ]] && ce condor_q -totals; }

start() {
  need_pki
  configure
  bash "$RECIPES/slurm.sh" start
  bash "$RECIPES/condor.sh" start
  [[ $(condor_config_val -schedd QUEUE_SUPER_USER_MAY_IMPERSONATE 2>&1) == '.*' ]] || condor_reconfig -schedd >/dev/null
  alive "$PIDFILE" || ce condor_master -pidfile "$PIDFILE"
  await ready
}

stop() { end QUIT "$PIDFILE"; }

reset() {
  stop
  condor_rm -constraint 'RoutedBy == "htcondor-ce"' &>/dev/null || true
  rm -rf "$STATE"
  start
}

case ${1:-} in
  start | stop | reset | token) "$@" ;;
  *) echo "usage: ce.sh start|stop|reset|token" >&2; exit 2 ;;
esac
