-- Reads a name. Replies {what the key holds, its TTL, waiters, the server's time in ms, a lock's fields,
-- the longest wait in microseconds or -1, the vanished holders with their deadlines, 1 if others may yet answer}.
-- uses: base, survey, vanished
local holds, ttl = survey()
local is_hash_lock = holds ~= 'nothing' and holds ~= 'string' and holds:sub(1, 2) ~= 'a '
local fields = is_hash_lock and call('hgetall', name) or {}
local now = microseconds()
local offered = call('zrange', queue, '0', '-inf', 'byscore', 'rev', 'limit', '0', '1', 'withscores')[2]
local first = offered or call('zrangebyscore', queue, '0', '+inf', 'withscores', 'limit', '0', '1')[2]
local longest = first and math.max(0, now - math.abs(first)) or -1
local lingering = call('zrangebyscore', vanished, int(now), '+inf', 'withscores')
local asked = holds == 'nothing' and noted('asked')
local asking = asked and asked ~= noted('evicted') and (first or now - asked < ANSWER_MS * 1000)
return {holds, ttl, call('zcard', queue), math.floor(now / 1000), fields, longest, lingering, asking and 1 or 0}
