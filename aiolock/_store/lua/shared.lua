-- How a read-write lock or a semaphore is stored: the same functions as mutex.lua.
-- Beside KIND, each field is an owner, with the value '<expiry in ms> <mode> <count> <description>'.
-- Count 0 is a reservation. Each entry has its own expiry, and the key lasts as long as the latest.
-- The script's own `mode` says which kind it expects, and its `owner` whose entry it will ask for.
-- uses: base, redisson, survey, expiries
-- gives: found, open, conflicts, same_kind, has_room, fits, is_full, reserved, next_expiry, any_holder
-- gives: reserve, grant, regrant, remove, evict, entry_of, store, fit_key_to_entries

local function kind_of(mode)
  return (mode == 'read' or mode == 'write') and 'read-write' or mode:match('^[^:]+:?%d*')
end
local function family_of(mode) return kind_of(mode):match('^[^:]+') end -- semaphores of any limit are one
local function limit_of(mode) return tonumber(mode:match('%d+')) or math.huge end
local kind, family = kind_of(mode), family_of(mode)
local ours = false -- the key is of that family
local found, ttl_left, now, writing = 'nothing', -2, 0, false

local function entry_of(owner)
  if not ours then return end
  if known[owner] == nil then known[owner] = call('hget', name, owner) end
  local expiry, mode, count, about = (known[owner] or ''):match('^(%d+) (%S+) (%d+) (.*)')
  if expiry and tonumber(expiry) >= now then
    return {expiry = tonumber(expiry), mode = mode, count = count, about = about}
  end
end

local function fit_key_to_entries()
  local last = taken > 0 and select(2, extreme(true))
  if last and last >= now then return expire_at(last) end
  call('del', name, index) -- with any expired entries that a bounded sweep has left
  found, ours, indexed, taken, used, known = 'nothing', false, false, 0, 0, {}
end

local function conflicts(resizable)
  return found ~= 'nothing' and found ~= 'string' and found ~= kind and not (ours and resizable)
end

local function open()
  if now > 0 then return end -- it is open, and kept up to date
  local _, summary
  found, ttl_left, _, _, summary, known[NOBODY], known[owner] = survey(INDEXED, NOBODY, owner)
  now = math.floor(microseconds() / 1000)
  ours = family_of(found) == family
  if not ours then return end
  load_expiries(now, summary)
  if taken == 0 then fit_key_to_entries() end
  local alone = taken == 1 and kind == 'read-write' and entry_of(extreme(true)) -- as a writer always is
  writing = (alone and alone.mode == 'write') or entry_of(NOBODY)
end

local function same_kind(mode) return family_of(mode) == family end
local function has_room() return found == 'nothing' or (ours and not writing) end
local function fits(mode) return mode == 'write' and taken == 0 or mode ~= 'write' and used + weight_of(mode) <= limit_of(mode) end
-- Whether a waiter that doesn't fit keeps nobody out who would.
local function is_full(mode) return used >= math.max(limit_of(mode), limit_of(kind)) end
local function reserved(owner) return (entry_of(owner) or {}).count == '0' end

local function next_expiry()
  return ours and math.max(0, select(2, extreme(false)) - now) or ttl_left
end

local function store(owner, mode, expiry, count, about)
  local entry = string.format('%.0f %s %s ', expiry, mode, count) .. about
  found, ours = ours and found or kind_of(mode), true -- never changed: format 1 would no longer find its holds
  call('hset', name, KIND, found, 'mode', REDISSON_MODE, owner, entry)
  note_expiry(owner, mode, expiry)
  writing = mode == 'write' or owner == NOBODY
end

local function reserve(owner, mode, ttl)
  store(owner, mode, now + ttl, '0', '')
  if call('pttl', name) < ttl then expire_at(now + ttl) end
end

local function grant(owner, mode, ttl, description)
  store(owner, mode, math.floor(microseconds() / 1000) + ttl, '1', description)
  fit_key_to_entries()
end

local function regrant(owner, ttl)
  local entry = entry_of(owner)
  if not entry or entry.count == '0' then return end
  store(owner, entry.mode, math.max(entry.expiry, now + ttl), entry.count, entry.about)
  fit_key_to_entries()
  return entry.about
end

local function any_holder()
  local owners = indexed and call('zrange', index, int(-FEW), '-1') or {}
  for owner in pairs(indexed and {} or scanned) do owners[#owners + 1] = owner end
  for _, owner in ipairs(owners) do
    local entry = entry_of(owner)
    if entry and entry.count ~= '0' then return owner, entry.about end
  end
  return false, false
end

local function remove(owner)
  open()
  local entry = entry_of(owner)
  if not entry then return false, false end
  call('hdel', name, owner)
  note_expiry(owner, entry.mode, nil)
  writing = writing and entry.mode ~= 'write'
  fit_key_to_entries()
  return entry.count ~= '0', true
end

local function evict(owner, ms)
  open()
  local entry = entry_of(owner)
  if not entry or entry.count == '0' then return false end
  expire_at(select(2, extreme(true))) -- once a script has written, a full server lets it go on
  store(owner, entry.mode, math.min(entry.expiry, now + ms), '0', '')
  fit_key_to_entries()
  return true
end
