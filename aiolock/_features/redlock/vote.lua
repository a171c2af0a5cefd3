-- One server's vote on a Redlock: an attempt at the mutex that takes no place in its queue. Replies as answers.lua says.
-- ticket: 0, or when the caller was first refused, which is the same on every server. standing: 'new'; 'starving' if it
-- has waited long, so that a free name is kept for it against rivals who are nearer; or 'holder' if it has a majority.
local owner, ttl, who, ticket, standing = unpack(ARGV)
-- uses: base, channels, mutex, hold_back, granting, queue, answers
local priority = KEYS[6]
ticket = tonumber(ticket)

-- Its waiters leave no key, so without a last fence the end of a long hold would look like a flush.
if call('exists', name, vanished) > 0 and call('pttl', last_fence) < 10000 and call('pexpire', last_fence, '60000') == 0 then
  redis.pcall('set', last_fence, '0', 'px', '60000')
end

local first = tonumber(call('hget', priority, 'ticket') or '')
if standing == 'starving' and ticket <= (first or ticket) then
  call('hset', priority, 'ticket', int(ticket))
  call('pexpire', priority, '6000') -- until its next look
elseif first and standing ~= 'holder' and call('exists', name) == 0 then
  pause = math.min(call('pttl', priority), 1000) -- all that it costs if that waiter is dead
  call('pexpire', priority, int(pause))
  return busy('nothing', microseconds())
end

if standing == 'holder' then -- so it is the one who listens here
  verdict = {}
  call('zrem', vanished, 'silent')
end

open()
if conflicts() then return {'conflict', found} end
local description = regrant(owner, tonumber(ttl))
if description then return granted_before(description) end

local other_kind = found == 'nothing' and call('exists', queue) == 1 and advance() -- a plain lock's waiters go first
if other_kind then return {'conflict', other_kind} end
if found == 'nothing' and call('exists', queue) == 0 then
  if not verdict then notice_flush(ticket, redisson_channel()) end
  if not held_back(true) then
    tidy_up()
    return take(owner, 'mutex', ttl, who)
  end
end
return busy(found, microseconds(), true, ticket > 0 and redisson_channel())
