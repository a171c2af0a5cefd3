-- What a hand-over asks of a mutex.
-- uses: base, mutex
-- gives: description_of, expiry_of, rewrite
local function description_of(owner) return about and (call('hget', name, owner) or '0') ~= '0' and about end
local function expiry_of() return math.floor(microseconds() / 1000) + ttl_left end -- read first, so never too early

-- Puts a hold of `to` in the place of that of `from`.
local function rewrite(_, to, expiry, description)
  call('del', name)
  call('hset', name, to, '1', HOLDER, description)
  call('pexpire', name, int(expiry - math.floor(microseconds() / 1000)))
  ttl_left = math.max(0, call('pttl', name))
end
