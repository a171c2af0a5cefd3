-- The same as mutex_transfer.lua, for a read-write lock or a semaphore.
-- uses: base, expiries, shared
-- gives: description_of, expiry_of, rewrite
local function description_of(owner)
  local entry = entry_of(owner)
  return entry and entry.count ~= '0' and entry.about
end

local function expiry_of(owner) return entry_of(owner).expiry end

local function rewrite(from, to, expiry, description)
  local its_mode = entry_of(from).mode
  call('hdel', name, from)
  note_expiry(from, its_mode, nil)
  store(to, its_mode, expiry, '1', description)
  fit_key_to_entries()
end
