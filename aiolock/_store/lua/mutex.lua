-- How a mutex is stored. shared.lua gives the same, and `uses: KIND` means whichever of the two the script is for.
-- uses: base, survey
-- gives: found, open, conflicts, same_kind, has_room, fits, is_full, reserved, next_expiry, any_holder
-- gives: reserve, grant, regrant, remove, evict, about, ttl_left
local found, ttl_left, about, turn = 'nothing', -2, false, false

local function open()
  found, ttl_left, about, turn = survey()
  if turn and ttl_left > TURN_MS then -- the clock has stepped back
    ttl_left = TURN_MS
    call('pexpire', name, int(TURN_MS))
  end
end

local function conflicts()
  return not (found == 'nothing' or found == 'mutex' or found == 'string' or found == 'redisson')
end

local function same_kind(mode) return mode == 'mutex' end
local function has_room() return found == 'nothing' end
local fits = has_room
local function is_full() return false end
local function reserved(owner) return turn == owner end
local function next_expiry() return ttl_left end

local function reserve(owner, _, ttl)
  call('hset', name, TURN, owner)
  call('pexpire', name, int(ttl))
  found, ttl_left, turn = 'mutex', ttl, owner
end

local function grant(owner, _, ttl, description)
  if turn then call('del', name) end
  call('hset', name, owner, '1', HOLDER, description)
  call('pexpire', name, ttl)
  found, ttl_left = 'mutex', tonumber(ttl)
end

-- If `owner` has the lock already, refreshes it and returns its description.
local function regrant(owner, ttl)
  if not about or (call('hget', name, owner) or '0') == '0' then return end
  call('pexpire', name, int(math.max(ttl, ttl_left)))
  return about
end

-- One holder and its description, either false if unknown.
local function any_holder()
  if about or found == 'redisson' then
    for _, field in ipairs(call('hkeys', name)) do
      if field ~= HOLDER then return field, about or false end
    end
  end
  return false, false
end

-- Removes the hold or the reservation of `owner`. Returns whether it was a hold, and whether it was either.
-- A hold that is younger than `min_hold` ms stays for the rest of that time, with count 0.
local function remove(owner, min_hold)
  if type(redis.pcall('hget', name, owner)) == 'string' then
    local granted = min_hold and call('hget', name, HOLDER):match(' (%d+)')
    local rest = granted and min_hold + math.min(granted - math.floor(microseconds() / 1000), 0) or 0
    if rest > 0 then
      rest = math.max(rest, 2) -- on Redis 6, a TTL of 1 ms can delete the key at once, and HSET would bring it back
      call('pexpire', name, int(rest))
      call('hset', name, owner, '0')
      found, ttl_left = 'mutex', rest
    else
      call('del', name)
    end
    return true, true
  end
  open()
  if turn == owner then
    call('del', name)
    found, turn = 'nothing', false
    return false, true
  end
  return false, false
end

-- Turns the hold of `owner` into a reservation of up to `ms`. Returns whether there was one.
local function evict(owner, ms)
  local count = redis.pcall('hget', name, owner)
  if type(count) ~= 'string' then
    open()
    return false
  end
  local left = call('pttl', name)
  call('del', name)
  if count ~= '0' and left > 0 then reserve(owner, 'mutex', math.min(ms, left)) end
  return true
end
