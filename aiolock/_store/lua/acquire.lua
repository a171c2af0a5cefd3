-- Takes the lock, or a place in its queue. Running it again only refreshes what it did.
-- intent: 'L' or 'P' to queue (see queue.lua), 'T' to try and leave. ticket: 0, or the one from the last reply.
-- Then, if given: max_waiters or '', and '1' if a semaphore of another limit is no conflict.
-- Replies: the fence, negated if the waiter had been skipped;
--          {that, the next waiter} if the next waiter is of the same client;
--          {what the key holds} for a conflict;
--          {what the key holds, ms to the next look, ticket, skipped, a holder, its description, undecided,
--           turned away by max_waiters, whether scripts may publish or -1} if busy.
-- Undecided is 1 if the name may be free in a moment, since whoever is in the way may turn out to be dead or to have
-- left. It is 2 if a vanished holder was at work when it last said, and has been asked again.
local owner, mode, ttl, intent, ticket, who = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5]), ARGV[6]
local most, resizable = tonumber(ARGV[7] or ''), ARGV[8] == '1'
local skipped, refused = false, false

local function take()
  local now = microseconds()
  local fence = record_fence(now, now)
  grant(owner, mode, ttl, describe(fence, now, who))
  return skipped and -fence or fence
end

local waited_since = tonumber(ARGV[10] or ticket)
if ARGV[11] == '1' then
  verdict = {}
  call('zrem', vanished, 'silent')
end

if call('exists', name, queue) == 0 then
  if not verdict then notice_flush(waited_since, waiters_channel()) end
  if not held_back(true) then
    skipped = ticket > 0
    tidy_up()
    local fence = take()
    note_grant()
    return fence
  end
  if intent ~= 'T' then publish(queue, '0') end -- those who lost their places come back with their tickets
end

open()
local holds = found
if conflicts(resizable) then return {holds} end
local description = regrant(owner, tonumber(ttl))
if description then return tonumber(description:match('^%d+')) end

if not reserved(owner) then
  local entry = owner .. ' ' .. mode
  local scores = call('zmscore', queue, entry .. ' L', entry .. ' P')
  local score = tonumber(scores[1] or scores[2] or 0)
  skipped = score < 0 or (score == 0 and ticket > 0)
  ticket = score ~= 0 and math.abs(score) or ticket
  if skipped and score == 0 and not verdict then notice_flush(waited_since, queue) end
  if ticket > 0 then
    dequeue(owner, mode) -- even if it isn't there: after one write, a full server lets a script go on
  else
    refused = most and intent ~= 'T' and is_crowded(most)
    if refused then intent = 'T' end
    ticket = math.max(microseconds(), (call('zrange', queue, -1, -1, 'withscores')[2] or 0) + 1)
  end
  call('zadd', queue, int(ticket), entry .. (intent == 'L' and ' L' or ' P'))
  if call('pttl', queue) < 0 then call('pexpire', queue, QUEUE_MS) end
  mark(client_of(owner), '1')
  local other_kind = advance(owner) or (conflicts(resizable) and found) -- a turn may have made the key
  if other_kind and holds == 'nothing' then
    dequeue(owner, mode)
    return {other_kind}
  end
  -- Only those who stay keep the queue alive, so that the dead of another kind can't block the name for ever.
  if intent ~= 'T' then call('pexpire', queue, QUEUE_MS) end
end

if reserved(owner) then
  dequeue(owner, mode)
  mark(client_of(owner), '1')
  local fence = take()
  advance(owner, 1) -- opening the key may have freed an expired permit
  announce()
  tidy_up()
  local _, _, successor, client = head_of_queue()
  return client == client_of(owner) and {fence, successor} or fence
end

local holder = false
description = false
if intent == 'T' then
  dequeue(owner, mode)
  advance(owner)
  if ARGV[5] ~= '0' then announce() end -- it may have been the one that was told
  tidy_up()
  holder, description = any_holder()
end
local soon = look_in()
local undecided = 0
if verdict and verdict[1] then
  holder, undecided = holder or verdict[2] or false, verdict[2] and 2 or 1
elseif awaits_evicted(soon) then
  soon, undecided = intent == 'T' and math.min(soon, POLL_MS) or soon, 1
elseif intent == 'T' and not holder and holds ~= 'string' and soon >= 0 and soon <= RETURN_MS then
  undecided = 1
end
local publishes = -1 -- a waiter asks again as soon as it listens, and then learns whether that is of any use
if waited_since > 0 then publishes = tonumber(redis.pcall(PUBLISH, waiters_channel() .. ':nobody', '')) and 1 or 0 end
return {holds, soon, ticket, skipped and 1 or 0, holder, description, undecided, refused and 1 or 0, publishes}
