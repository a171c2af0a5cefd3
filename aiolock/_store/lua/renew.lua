-- Raises a hold's TTL to `ttl` ms (0: leaves it) and records its count (0: leaves it). `usual` is the TTL of its grant.
-- It can do with the lock's key alone, so it runs while a Cluster slot migrates; a shared lock's index is then built
-- anew. Replies 'held' or 'gone'.
local owner, ttl, count, usual = unpack(ARGV)
-- uses: extension
local call, name, index = redis.call, KEYS[1], KEYS[2]
ttl, usual = tonumber(ttl), tonumber(usual)

-- Only a master can say so. This write fails on any server, but a replica refuses it first.
local function gone()
  local refusal = redis.pcall('pexpire', name, 'never')
  return type(refusal.err) == 'string' and refusal.err:find('READONLY') and refusal or 'gone'
end

local stored = redis.pcall('hget', name, owner)
if type(stored) ~= 'string' or stored == '0' then return gone() end

if not SHARED then
  if ttl > 0 then
    local left = call('pttl', name)
    local about = math.max(ttl, left) > usual and call('hget', name, 'aiolock:holder')
    if about then left = math.min(left, math.max(usual, longest_in(about))) end
    -- Written even when it changes nothing, so that WAIT has something to wait for.
    call('pexpire', name, string.format('%.0f', math.max(ttl, left)))
    if about and ttl > usual then call('hset', name, 'aiolock:holder', extended(about, ttl)) end
  end
  -- The count only informs, so a full server may refuse it.
  if count ~= '0' and count ~= stored then redis.pcall('hset', name, owner, count) end
  return 'held'
end

local expiry, mode, stored_count, about = stored:match('^(%d+) (%S+) (%d+) (.*)')
local time = call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if not expiry or stored_count == '0' or tonumber(expiry) < now then return gone() end
if ttl == 0 and count == '0' then return 'held' end

expiry = tonumber(expiry)
if ttl > 0 then expiry = math.max(math.min(expiry, now + math.max(usual, longest_in(about))), now + ttl) end
if ttl > usual then about = extended(about, ttl) end
local left = string.format('%.0f', math.max(expiry - now, call('pttl', name), 2)) -- see expire_at() in expiries.lua
expiry = string.format('%.0f', expiry)
call('pexpire', name, left) -- first: once a script has written, a full server lets it go on
call('hset', name, owner, expiry .. ' ' .. mode .. ' ' .. (count == '0' and stored_count or count) .. ' ' .. about)
if not index then
  call('hdel', name, 'aiolock:indexed')
elseif call('hget', name, 'aiolock:indexed') then
  call('zadd', index, 'xx', expiry, owner)
  call('pexpire', index, left)
end
return 'held'
