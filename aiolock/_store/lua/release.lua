-- Removes whatever `owner` has (a hold, a turn, a place in the queue) and passes the name on.
-- manner: none, a min_hold in ms, 'force', a fence (see mutex_release_alone.lua), 'quietly' to undo a Redlock's
-- minority, which frees the name for nobody, or 'elsewhere' if the holder listens and doesn't know of this release.
-- Replies 1 if it was a hold, else 0.
local owner, mode, manner = ARGV[1], ARGV[2], ARGV[3]

-- Redisson's waiters are in no queue, and take the name only when it is free. So while our queue lasts, ask every
-- 0.4 s whether any listens, and if so leave the name free for a moment.
local function yield_to_redisson()
  local now, since = microseconds(), asked
  if not since then
    local _, ticket = head_of_queue()
    since = ticket and tonumber(ticket)
  end
  if not since or (asked and math.abs(now - asked) < 400000) then return end
  asked = math.abs(now - since) < 400000 and since or now
  call('hset', roll, 'asked', int(asked))
  call('pexpire', roll, QUEUE_MS)
  if asked == now and (reach(redisson_channel(), '0') or 0) > 0 then
    yielded = now
    call('hset', roll, 'yielded', int(now))
  end
end

-- The holder has a moment to leave. Whether it answers or not, that is all that it gets.
local function force()
  local held, now = evict(owner, ANSWER_MS), microseconds()
  local lingers = tonumber(call('zscore', vanished, owner) or 0) > now
  if not (held or lingers) then return false end
  released = held
  if found ~= 'nothing' or lingers then
    call('zrem', vanished, owner) -- once a script has written, a full server lets it go on
    record(owner, EVICTED, BRIEF_MS)
    note('evicted', now)
    if not any_holder() then note('asked', now) end
  end
  return true
end

-- Forgets that `owner` was waited for, and all else that was only about it.
local function end_lingering()
  if call('zrem', vanished, owner) == 0 then return end
  if not call('zrangebyscore', vanished, '0', '+inf', 'limit', '0', '1')[1] then
    call('zrem', vanished, 'asked', 'evicted')
  end
end

local noted_before, held = call('exists', vanished) == 1, false
if manner == 'force' then
  held = force()
else
  held, released = remove(owner, tonumber(manner))
  if not held then dequeue(owner, mode) end
  if manner ~= 'elsewhere' then
    if noted_before then end_lingering() end
  elseif held then
    record(owner, RELEASED, MINUTE_MS)
  end
end
if held then publish(queue .. ':left', '0') end
if held and (manner == 'force' or manner == 'elsewhere') then publish(queue .. ':evicted', owner) end
if call('exists', queue) == 1 then
  if held and found == 'nothing' and mode == 'mutex' then yield_to_redisson() end
  advance()
  -- A waiter that leaves may have been the one that was told of the expiry.
  if pause or not held or ((tonumber(manner) or manner == 'force') and found ~= 'nothing') then announce() end
elseif not released and found == 'nothing' and manner ~= 'quietly' then
  publish(queue, '0') -- the queue may have vanished with the hold
end
tidy_up()
if noted_before and released and (found == 'nothing' or tonumber(manner)) then call('zrem', vanished, 'taken') end
if (found == 'nothing' or manner == 'force') and mode == 'mutex' and manner ~= 'quietly' and not pause then
  publish(redisson_channel(), '0')
end
return held and 1 or 0
