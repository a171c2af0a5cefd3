-- Takes the lock, or a place in its queue. Running it again only refreshes what it did.
-- intent: 'L' or 'P' to queue (see queue.lua), 'T' to try and leave. ticket: 0, or the one from the last reply.
-- who: the holder's JSON. most: max_waiters, if any. resizable: '1' if a semaphore of another limit is no conflict.
-- Replies as answers.lua says. A grant may end with the next waiter, if that is of the same client.
local owner, mode, ttl, intent, ticket, who, most, resizable = unpack(ARGV)
-- uses: base, channels, fence

-- A short cut for a mutex that nobody holds or waits for. Defining what the rest needs costs a third of the script.
if not SHARED and ticket == '0' and call('exists', name, queue, vanished) == 0 then
  local now = microseconds()
  local fence, last = record_fence(now, now)
  -- A holder from under 200 ms ago doesn't listen yet, so there is nobody to ask.
  local free = last and now >= last and now - last < 200000
    or (publish(held_channel(), '') or 0) == 0 and (last or (publish(queue, '0') or 0) == 0)
  if free then
    call('hset', name, owner, '1', HOLDER, describe(fence, now, who))
    call('pexpire', name, ttl)
    return {'granted', fence, 0}
  end
  -- The next script must not take this for a grant.
  if last then call('set', last_fence, int(last), 'keepttl') else call('del', last_fence) end
end

-- uses: KIND, vanished, hold_back, granting
ticket, most, resizable = tonumber(ticket), tonumber(most or ''), resizable == '1'
local waited = ticket > 0

open()
local holds = found
if conflicts(resizable) then return {'conflict', holds} end
local description = regrant(owner, tonumber(ttl))
if description then return granted_before(description) end

-- With room and no queue, there is no turn to wait for. But a former waiter beside holders may have news of a flush.
local vacant = found == 'nothing'
if (vacant or not waited) and has_room() and fits(mode) and not reserved(owner) and not is_queued() then
  if waited then call('del', queue) end -- though there is none: after one write, a full server lets a script go on
  if vacant then notice_flush(ticket, queue) end
  if not held_back(vacant) then return take(owner, mode, ttl, who, waited) end
  if vacant and intent ~= 'T' then publish(queue, '0') end -- those who lost their places come back with their tickets
end

-- uses: roll, queue, answers
local skipped, refused = false, false

if not reserved(owner) then
  local entry = owner .. ' ' .. mode
  local scores = call('zmscore', queue, entry .. ' L', entry .. ' P')
  local score = tonumber(scores[1] or scores[2] or 0)
  skipped = score < 0 or (score == 0 and waited)
  ticket = score ~= 0 and math.abs(score) or ticket
  if skipped and score == 0 and not verdict then notice_flush(ticket, queue) end
  local last_ticket
  if ticket > 0 then
    dequeue(owner, mode) -- even if it isn't there: after one write, a full server lets a script go on
  else
    refused = most and intent ~= 'T' and is_crowded(most)
    if refused then intent = 'T' end
    last_ticket = call('zrange', queue, '-1', '-1', 'withscores')[2]
    ticket = math.max(microseconds(), (last_ticket or 0) + 1)
  end
  call('zadd', queue, int(ticket), entry .. (intent == 'L' and ' L' or ' P'))
  if not last_ticket and call('pttl', queue) < 0 then call('pexpire', queue, QUEUE_MS) end
  mark(client_of(owner), '1')
  local other_kind = advance(owner) or (conflicts(resizable) and found) -- a turn may have made the key
  if other_kind and holds == 'nothing' then
    dequeue(owner, mode)
    return {'conflict', other_kind}
  end
  -- Only those who stay keep the queue alive, so that the dead of another kind can't block the name for ever.
  if intent ~= 'T' then call('pexpire', queue, QUEUE_MS) end
end

if reserved(owner) then
  dequeue(owner, mode)
  mark(client_of(owner), '1')
  local reply = take(owner, mode, ttl, who, skipped)
  advance(owner, 1) -- opening the key may have freed an expired permit
  announce()
  local _, _, successor, client = head_of_queue()
  if not successor then tidy_up() end
  if client == client_of(owner) then reply[4] = successor end
  return reply
end

if intent == 'T' then
  local unswept = pause == 0
  dequeue(owner, mode)
  advance(owner)
  if waited then announce() end -- it may have been the one that was told
  tidy_up()
  if unswept then pause = 0 end -- this pass may have removed the last of the dead that were in its way
end
return busy(holds, ticket, intent == 'T', waited and queue, skipped, refused)
