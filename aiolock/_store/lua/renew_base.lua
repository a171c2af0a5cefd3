-- Starts a renewal: it raises a hold's TTL to `ttl` ms (0: leaves it) and records its count (0: leaves it).
-- `usual` is the TTL of its grant.
-- It needs only the lock's key, so it runs while a Cluster slot migrates. Replies 1, or 0 if the hold is gone.
local name, owner, ttl, count, usual = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

-- Only a master can say so. This write fails on any server, but a replica refuses it first.
local function gone()
  local refusal = redis.pcall('pexpire', name, 'never')
  return type(refusal.err) == 'string' and refusal.err:find('READONLY') and refusal or 0
end

local stored = redis.pcall('hget', name, owner)
if type(stored) ~= 'string' then return gone() end
