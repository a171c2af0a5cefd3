-- Looks at a name without reading all of its holders. ARGV: owners of a read-write lock or a semaphore.
-- Replies {'holder', the position of the first that still holds}; {'string', how its value begins}, by which one
-- string lock is told from the next; or {'neither'}.
local name = KEYS[1]
if #ARGV == 0 then
  local value = redis.pcall('get', name)
  return type(value) == 'string' and {'string', value:sub(1, 128)} or {'neither'}
end
local time = redis.call('time')
for position, owner in ipairs(ARGV) do
  local expiry, count = tostring(redis.pcall('hget', name, owner)):match('^(%d+) %S+ (%d+) ')
  if expiry and count ~= '0' and expiry / 1000 >= time[1] + time[2] / 1000000 then return {'holder', position} end
end
return {'neither'}
