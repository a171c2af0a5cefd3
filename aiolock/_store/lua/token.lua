-- Works on the mutex whose holder gave the token with this digest. It needs only the lock's key.
--   'find'                replies with the holder's owner, and then ' listens' if it renews its hold
--   'find', token         the same, but deletes a string that equals the token, and replies 1
--   'raise', ms           makes the time left at least that, and replies 1
--   'add', ms, an id      adds that to the time left, once for each id, and replies 1
-- Replies 0 if the token holds nothing.
local digest, action = ARGV[1], ARGV[2]
local IDS_KEPT = 16 -- others may extend between a lost reply and its repeat

local form = call('type', name).ok
if form == 'string' and action == 'find' and ARGV[3] and call('get', name) == ARGV[3] then return call('del', name) end

-- No label or task name can imitate this: their quotes are escaped.
local about = form == 'hash' and call('hget', name, HOLDER) or ''
local before, stored, ids = about:match('^(.*),{"token":"(%x+)","added":"([%x ]*)"}%]$')
if stored ~= digest then return 0 end

if action == 'find' then
  for _, field in ipairs(call('hkeys', name)) do
    if field:sub(1, 8) ~= 'aiolock:' then return field .. (before:find(',"listens"$') and ' listens' or '') end
  end
  return 0
end

local ms, id, left = tonumber(ARGV[3]), ARGV[4], call('pttl', name)
if action == 'raise' then
  call('pexpire', name, int(math.max(ms, left, 1)))
elseif not ids:find(id, 1, true) then
  call('pexpire', name, int(math.max(ms + left, 1))) -- first: after one write, a full server lets a script go on
  ids = (id .. ' ' .. ids):sub(1, IDS_KEPT * (#id + 1))
  call('hset', name, HOLDER, before .. ',{"token":"' .. digest .. '","added":"' .. ids .. '"}]')
end
return 1
