"""The smallest ACL under which everything works, for names that start with "lock:"."""

KEYS = ["~lock:*"]
OUR_CHANNELS = ["&lock:*"]
REDISSON_CHANNELS = ["&redisson_lock__channel:*"]
SENT = "eval evalsha subscribe unsubscribe ping wait"
IN_SCRIPTS = (
    "info time exists type pttl pexpire del set publish hget hmget hgetall hkeys hlen hset "
    "zadd zrem zcard zscore zmscore zrange zrangebyscore"
)
COMMANDS = [f"+{command}" for command in f"{SENT} {IN_SCRIPTS}".split()]


def denied(server):
    """What the server has refused, apart from redis-py's optional greetings."""
    entries = server.admin.execute_command("ACL", "LOG")
    refused = {entry[entry.index("object") + 1] for entry in entries}
    return {each for each in refused if not each.startswith("client")}
