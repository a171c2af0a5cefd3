-- What the key holds: 'nothing', 'string', 'redisson', one of our kinds, or words that start with 'a '.
-- Then its TTL; for a mutex the holder's description and the owner that it is reserved for; and for a shared lock the
-- values of the fields that are named, which cost no command here.
-- uses: base, redisson
-- gives: survey
local function survey(...)
  local ttl = call('pttl', name)
  if ttl == -2 then return 'nothing', ttl end
  local ours = redis.pcall('hmget', name, HOLDER, TURN, KIND, ...)
  local form = ours.err and call('type', name).ok or 'hash'
  if form == 'string' then return form, ttl end
  if form ~= 'hash' then return 'a ' .. form, ttl end
  if ours.err then ours = call('hmget', name, HOLDER, TURN, KIND, ...) end -- raises what else was wrong
  if ttl == -1 then return 'a hash without a TTL', ttl end
  if ours[3] then return ours[3], ttl, false, false, unpack(ours, 4) end
  if ours[1] or ours[2] then return 'mutex', ttl, ours[1], ours[2] end
  return is_redisson_lock() and 'redisson' or 'a hash with fields that are no lock\'s', ttl
end
