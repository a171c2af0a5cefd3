-- The queue: a sorted set of '<owner> <mode> <L or P>' by ticket. L: its client listens. P: it polls, or is still
-- subscribing. A negative ticket: it has been offered its turn.
-- uses: base, channels, audience, redisson, KIND, hold_back, roll
-- gives: pause, released, client_of, dequeue, head_of_queue, advance, is_crowded, look_in, announce, tidy_up, RETURN_MS
local LOOK_MS = 5000
local RETURN_MS = 400 -- for a client whose subscription has dropped: it may be dead, or only reconnecting
local SWEEP = 200 -- the most waiters that one pass removes
local OFFERS = 100 -- the most turns that it offers; each that is claimed leads to one more
local pause -- after advance(): the ms until the queue can move on, if no message will say so
local gone = {}
local offered = false -- the queue has a turn that this script offered
local released = false -- this script has seen a holder leave

local function client_of(owner) return owner and owner:match('^[^:]+') end

-- Waiters look by themselves every LOOK_MS. If the name may come free sooner, tell two clients: one may die with
-- the holder, and all would be too many. Any of them that looks moves the queue on for everybody.
local function announce_expiry(ms)
  if ms < 0 or ms >= LOOK_MS then return end
  local waiters = call('zrangebyscore', queue, '0', '+inf', 'limit', '0', '16')
  waiters[#waiters + 1] = call('zrange', queue, '-1', '-1')[1]
  local first = client_of(waiters[1])
  for rank, entry in ipairs(waiters) do
    if rank == 1 or client_of(entry) ~= first then
      -- Should both freeze, the others' next look must be soon.
      if ms < 1100 or reach(queue .. ':' .. client_of(entry), int(ms + 1)) == 0 then
        return publish(queue, int(ms + 1))
      end
      if rank > 1 then return end
    end
  end
end

local function dequeue(owner, mode)
  local entry = owner .. ' ' .. mode
  offered = false
  return call('zrem', queue, entry .. ' L', entry .. ' P') > 0
end

-- From now on its waiters are removed as they reach the head. If it lives, they come back with their old tickets.
local function give_up(client)
  if not gone[client] then publish(queue .. ':' .. client, 'all') end
  gone[client] = true
end

local function missed_turn(entry, client, caller)
  call('zrem', queue, entry)
  if client == client_of(caller) then return publish(queue .. ':' .. client, 'all') end
  if not gone[client] then
    if not called or answer_of(client) == '1' then call_roll() end
    mark(client, '0')
  end
  give_up(client)
end

-- Sends `message` to a client that is there. Of any other, returns the ms that it has left to show itself, and
-- whether that is because nobody heard.
local function hail(client, message, listens)
  local answer = answer_of(client)
  if gone[client] or answer == '0' then return 0 end
  local silent = called and not answer
  local unheard = (listens and reach or publish)(queue .. ':' .. client, silent and '' or message) == 0 and listens
  if not (silent or unheard) then return end
  if not silent then call_roll() end
  return math.max(0, math.ceil((called - microseconds()) / 1000) + (unheard and RETURN_MS or TURN_MS)), unheard
end

local function head_of_queue()
  local head = call('zrangebyscore', queue, '0', '+inf', 'withscores', 'limit', '0', '1')
  if head[1] then return head[1], head[2], head[1]:match('^(([^:]+):%S+) (%S+) (.)$') end
end

-- Nobody heard that the head's turn has come. It leaves the queue, with those of its client that follow it, and
-- nobody passes them for `ms`.
local function keep_place(entry, owner, client, mode, ms)
  for removed = 1, SWEEP do
    call('zrem', queue, entry)
    local following, _, _, its_client = head_of_queue()
    if removed > 1 then owner = NOBODY end -- the first can't hold the others' places: it may leave
    if its_client ~= client then break end
    entry = following
  end
  reserve(owner, mode, ms)
  pause = ms
end

-- Offers their turn to as many waiters as fit. Returns the mode of a waiter of another kind that is in the way.
local function advance(caller, offers)
  pause = nil
  if not has_room() then return end
  pause = held_back(found == 'nothing' and not released) or left_to_redisson(yielded)
  if pause then return end
  for _ = 1, SWEEP do -- from the earliest turn that was offered, to the first that still stands
    local entry = call('zrange', queue, '0', '-inf', 'byscore', 'rev', 'limit', '0', '1')[1]
    if not entry or reserved(entry:match('^%S+')) then break end
    missed_turn(entry, client_of(entry), caller)
  end
  offers = offers or OFFERS
  for _ = 1, SWEEP do
    if offers == 0 or not has_room() then return end
    local entry, ticket, owner, client, mode, listens = head_of_queue()
    if not entry or (same_kind(mode) and is_full(mode)) then return end
    if called and tonumber(ticket) > called then end_roll() end -- everybody who is left came after it
    -- A writer or a heavy waiter that must wait keeps lighter ones out, so see that it lives. An empty message wakes nobody.
    local enters = same_kind(mode) and fits(mode)
    local left, unheard
    if owner ~= caller then
      left, unheard = hail(client, enters and owner or '', listens == 'L' and client ~= client_of(caller))
    end
    if left == 0 then
      give_up(client)
      call('zrem', queue, entry)
    elseif unheard and enters then
      keep_place(entry, owner, client, mode, left)
    elseif left or not enters then
      pause = left or pause
      return not (left or same_kind(mode)) and mode or nil
    else
      reserve(owner, mode, TURN_MS) -- first, since a migrating slot may stop the script here
      call('zadd', queue, '-' .. ticket, entry)
      note_grant()
      offers, offered = offers - 1, true
    end
  end
  pause = 0
end

-- Whether `most` already wait, after dropping those at either end whose clients no longer listen.
local function is_crowded(most)
  if call('zcard', queue) < most then return false end
  local heard = {}
  for _, ranks in ipairs({{'0', '31'}, {'-32', '-1'}}) do
    for _, entry in ipairs(call('zrange', queue, ranks[1], ranks[2])) do
      local client = client_of(entry)
      if entry:sub(-1) == 'L' then
        heard[client] = heard[client] or reach(queue .. ':' .. client, '') or 1
        if heard[client] == 0 then call('zrem', queue, entry) end
      end
    end
  end
  return call('zcard', queue) >= most
end

-- The ms until the name may come free with no message, or less than 0 if it won't.
local function look_in()
  local expiry = next_expiry()
  return pause and (expiry < 0 and pause or math.min(pause, expiry)) or expiry
end

-- Tells the waiters what look_in() would.
local function announce()
  if pause then publish(queue, int(pause + 1)) else announce_expiry(next_expiry()) end
end

local function tidy_up()
  if not (called or asked) or offered or call('exists', queue) == 1 then return end
  -- Two that alternate empty the queue at each grant and never free the name, so `asked` must last a moment longer.
  if asked and found == 'mutex' then call('pexpire', roll, '500') else end_roll() end
end
