-- With the manner 'fence <number>', only that grant: its owner may have the name again by the time that this runs.
local only = ARGV[3] and ARGV[3]:match('^fence (%d+)')
if only and only ~= tostring(redis.pcall('hget', name, HOLDER)):match('^%d+') then return 0 end

-- A short cut ahead of release.lua, for an ordinary release that nobody of ours waits for.
if not ARGV[3] and call('exists', queue, vanished) == 0 and type(redis.pcall('hget', name, ARGV[1])) == 'string' then
  call('del', name, KEYS[#KEYS - 1]) -- with the roll
  redis.pcall(PUBLISH, redisson_channel(), '0')
  redis.pcall(PUBLISH, queue .. ':left', '0')
  return 1
end
