-- When each entry of shared.lua expires. A few are read from the hash. Many have an index, a sorted set by expiry.
-- The index counts only while the hash has the field INDEXED, whose value format 1 takes for an expired
-- reservation: so any script that doesn't keep the index up to date deletes that field.
-- uses: base
-- gives: INDEXED, FEW, indexed, scanned, known, taken, used, weight_of, load_expiries, note_expiry, extreme, expire_at
local INDEXED = 'aiolock:indexed'
local FEW, EXPIRED_A_PASS = 24, 500
local indexed, scanned, taken = false, {}, 0
local known = {} -- values that were read from the hash and have not changed since; false if there is none
local weighted, used = mode:find('^weighted'), 0 -- `used`: the permits of the `taken` entries; INDEXED ends with it

-- The mode of a weighted hold is 'weighted:<limit>:<permits>'.
local function weight_of(mode) return tonumber(mode:match(':%d+:(%d+)')) or 1 end

local function store_used() call('hset', name, INDEXED, '0 - 0 ' .. (weighted and int(used) or '')) end

local function from_index(rank)
  local found = call('zrange', index, rank, rank, 'withscores')
  return found[1], tonumber(found[2])
end

-- The clock of Redis 6 runs on during a script, so PEXPIREAT could delete a key that the script goes on to use. So
-- could a TTL of 1 ms. A key that outlasts its entries by a stall does no harm.
local function expire_at(expiry)
  local ttl = int(math.max(expiry - math.floor(microseconds() / 1000), 2))
  call('pexpire', name, ttl)
  if indexed then call('pexpire', index, ttl) end
end

local function scan_hash(now)
  local fields, ours = call('hgetall', name), true
  for i = 1, #fields, 2 do
    local expiry, mode = fields[i + 1]:match('^(%d+) (%S+) %d+ ')
    expiry = expiry and tonumber(expiry)
    if expiry and expiry < now then
      call('hdel', name, fields[i])
    elseif expiry then
      scanned[fields[i]], known[fields[i]] = expiry, fields[i + 1]
      taken, used = taken + 1, used + weight_of(mode)
      ours = ours and fields[i]:sub(15, 15) == '8' -- the version digit of its uuid
    end
  end
  if taken <= FEW or not ours then return end -- format 1 would renew its entries behind the index's back
  call('del', index)
  for owner, expiry in pairs(scanned) do call('zadd', index, int(expiry), owner) end
  store_used()
  indexed = true
  expire_at(select(2, from_index('-1')))
end

-- Removes expired entries, and counts the rest. `summary` is the value of INDEXED.
local function load_expiries(now, summary)
  taken = summary and call('zcard', index) or 0
  indexed = taken > 0
  if not indexed then return scan_hash(now) end
  used = weighted and tonumber(summary:match('%d+$')) or taken
  local expired = call('zrangebyscore', index, '-inf', int(now - 1), 'limit', '0', int(EXPIRED_A_PASS))
  if not expired[1] then return end
  for _, stored in ipairs(call('hmget', name, unpack(expired))) do
    used = used - weight_of(stored and stored:match(' (%S+)') or '')
  end
  call('hdel', name, unpack(expired))
  known = {}
  taken = taken - call('zrem', index, unpack(expired))
  if weighted then store_used() end
end

-- Follows every change of an entry. With no `expiry`, it is gone.
local function note_expiry(owner, mode, expiry)
  known[owner] = nil
  local change
  if indexed then
    change = expiry and call('zadd', index, int(expiry), owner) or -call('zrem', index, owner)
  else
    change = (expiry and 1 or 0) - (scanned[owner] and 1 or 0)
    scanned[owner] = expiry
  end
  taken, used = taken + change, used + change * weight_of(mode)
  if indexed and weighted then store_used() end
end

-- The owner and the expiry of the entry that ends first, or last.
local function extreme(last)
  if indexed then return from_index(last and '-1' or '0') end
  local found, at
  for owner, expiry in pairs(scanned) do
    if not at or (expiry > at) == last then found, at = owner, expiry end
  end
  return found, at
end
