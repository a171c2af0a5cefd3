-- What the key holds: 'nothing', 'string', 'redisson', one of our kinds, or words that start with 'a '.
-- Then its TTL, and for a mutex the holder's description and the owner that it is reserved for.
-- uses: base, redisson
-- gives: survey
local function survey()
  local ttl = call('pttl', name)
  if ttl == -2 then return 'nothing', ttl end
  local form = call('type', name).ok
  if form == 'string' then return form, ttl end
  if form ~= 'hash' then return 'a ' .. form, ttl end
  if ttl == -1 then return 'a hash without a TTL', ttl end
  local ours = call('hmget', name, HOLDER, TURN, KIND)
  if ours[3] then return ours[3], ttl end
  if ours[1] or ours[2] then return 'mutex', ttl, ours[1], ours[2] end
  return is_redisson_lock() and 'redisson' or 'a hash with fields that are no lock\'s', ttl
end
