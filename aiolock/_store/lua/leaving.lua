-- The steps of every script that ends a hold.
-- uses: base, channels, redisson, vanished, KIND, roll, queue
-- gives: leave, forget_vanished, pass_on, wake_redisson
local queued = is_queued()
local noted_before = not unrecorded

-- Returns whether `owner` had a hold.
local function leave(owner, mode, min_hold)
  local held
  held, released = remove(owner, min_hold)
  if not held and dequeue(owner, mode) then queued = is_queued() end
  return held
end

-- Forgets that `owner` was waited for, and all else that was only about it.
local function forget_vanished(owner)
  if not noted_before or call('zrem', vanished, owner) == 0 then return end
  if not call('zrangebyscore', vanished, '0', '+inf', 'limit', '0', '1')[1] then
    call('zrem', vanished, 'asked', 'evicted')
  end
end

-- `ends_soon`: what is left of the hold ends at a time that waiters don't know. Returns whether the name is free.
local function pass_on(held, ends_soon)
  if held then publish(queue .. ':left', '0') end
  if queued then
    if held and found == 'nothing' and not SHARED then
      asked, yielded = yield_to_redisson(asked, yielded, not asked and tonumber(select(2, head_of_queue()) or ''))
    end
    advance()
    -- A waiter that leaves may have been the one that was told of the expiry.
    if pause or not held or (ends_soon and found ~= 'nothing') then announce() end
  elseif not released and found == 'nothing' then
    publish(queue, '0') -- the queue may have vanished with the hold
  end
  tidy_up()
  if noted_before and released and (found == 'nothing' or ends_soon) then
    call('zrem', vanished, 'taken')
  end
  return found == 'nothing' and not pause
end

local function wake_redisson()
  if not SHARED then publish(redisson_channel(), '0') end
end
