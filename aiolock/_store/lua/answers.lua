-- The replies to an attempt:
--   {'granted', the fence, 1 if the waiter had been dropped from the queue}
--   {'conflict', what the key holds}
--   {'busy', what the key holds, ms to the next look, the ticket, dropped as above, a holder, its description,
--    how sure that is, 1 if max_waiters turned it away, whether scripts may publish or -1}
-- How sure is 'sure'; 'undecided' if whoever is in the way may in a moment turn out to be dead or to have left; or
-- 'asked' if a vanished holder was at work when it last said, and has been asked again.
-- uses: channels, vanished, KIND, hold_back, queue
-- gives: busy

-- `leaves`: the caller keeps no place. `its_channel`: where it listens by now, and must learn if that is of no use.
local function busy(holds, ticket, leaves, its_channel, skipped, refused)
  local soon, sure, holder, description = look_in(), 'sure', false, false
  if leaves then holder, description = any_holder() end
  if verdict and verdict[1] then
    soon, holder, sure = verdict[1], holder or verdict[2] or false, verdict[2] and 'asked' or 'undecided'
  elseif awaits_evicted(soon) then
    soon, sure = leaves and math.min(soon, POLL_MS) or soon, 'undecided'
  elseif leaves and not holder and holds ~= 'string' and soon >= 0 and soon <= RETURN_MS then
    sure = 'undecided'
  end
  local publishes = not its_channel and -1 or publish(its_channel .. ':nobody', '') and 1 or 0
  return {'busy', holds, soon, ticket, skipped and 1 or 0, holder, description, sure, refused and 1 or 0, publishes}
end
