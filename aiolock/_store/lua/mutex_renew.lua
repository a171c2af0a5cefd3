-- Renews a mutex, after renew_base.lua.
if stored == '0' then return gone() end
if ttl > 0 then
  local left = redis.call('pttl', name)
  local about = math.max(ttl, left) > usual and redis.call('hget', name, 'aiolock:holder')
  if about then left = math.min(left, math.max(usual, longest_in(about))) end
  -- Written even when it changes nothing, so that WAIT has something to wait for.
  redis.call('pexpire', name, string.format('%.0f', math.max(ttl, left)))
  if about and ttl > usual then redis.call('hset', name, 'aiolock:holder', extended(about, ttl)) end
end
-- The count only informs, so a full server may refuse it.
if count ~= '0' and count ~= stored then redis.pcall('hset', name, owner, count) end
return 1
