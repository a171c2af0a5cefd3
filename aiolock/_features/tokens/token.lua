-- Works on the mutex whose holder gave the token with this digest. It needs only the lock's key. By action:
--   'find'     replies {'owner', its id, 1 if it listens}; or deletes a string that equals `token`, if that is given
--   'raise'    makes the time left at least `ms`
--   'add'      adds `ms` to the time left, once for each `id`
-- Otherwise it replies {'done'}, or {'gone'} if the token holds nothing.
local digest, action, ms, id, token = unpack(ARGV)
-- uses: base
local IDS_KEPT = 16 -- others may extend between a lost reply and its repeat

local form = call('type', name).ok
if form == 'string' and token and call('get', name) == token then
  call('del', name)
  return {'done'}
end

-- No label or task name can imitate this: their quotes are escaped.
local about = form == 'hash' and call('hget', name, HOLDER) or ''
local before, stored, ids = about:match('^(.*),{"token":"(%x+)","added":"([%x ]*)"}%]$')
if stored ~= digest then return {'gone'} end

if action == 'find' then
  for _, field in ipairs(call('hkeys', name)) do
    if field:sub(1, 8) ~= 'aiolock:' then return {'owner', field, before:find(',"listens"$') and 1 or 0} end
  end
  return {'gone'}
end

local left = call('pttl', name)
if action == 'raise' then
  call('pexpire', name, int(math.max(tonumber(ms), left, 1)))
elseif not ids:find(id, 1, true) then
  -- First: after one write, a full server lets a script go on. On Redis 6, a TTL of 1 ms can delete the key at once.
  call('pexpire', name, int(math.max(ms + left, 2)))
  ids = (id .. ' ' .. ids):sub(1, IDS_KEPT * (#id + 1))
  call('hset', name, HOLDER, before .. ',{"token":"' .. digest .. '","added":"' .. ids .. '"}]')
end
return {'done'}
