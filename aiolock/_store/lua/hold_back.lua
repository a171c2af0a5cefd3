-- Decides whether a grant must wait for a vanished holder, as vanished.lua describes.
-- uses: base, channels, audience, vanished
-- gives: verdict, notice_flush, held_back, note_grant, awaits_evicted
local verdict -- a script asks only once: {ms until the next look, the holder that has answered}
local has_notes = false
local passed_over = false -- it has let a grant pass listeners that are silent

-- `ticket` is 0 unless the caller has waited before. `waiters` is the channel that they hear.
local function notice_flush(ticket, waiters)
  local flushed = noted('flushed')
  if not flushed then
    if call('exists', name, queue, last_fence, vanished) > 0 then return end
    if (listeners(waiters, '0') or 0) == 0 and ticket == 0 then return end
    flushed = microseconds()
    note('flushed', flushed)
    record('young', flushed + WAKE_MS * 1000, BRIEF_MS)
  end
  if ticket > 0 and ticket < flushed then record('young', flushed + YOUTH_MS * 1000, BRIEF_MS) end
end

-- The ms until the next look, while listeners may yet answer.
local function ask_listeners()
  local asked = has_notes and noted('asked')
  local heard = listeners(held_channel(), asked and '' or '?') or 0
  if heard > (has_notes and not noted('taken') and noted('silent') or 0) then
    local now = microseconds()
    if not asked or asked > now then
      asked = now
      note('asked', now)
    end
    -- Soon at first: most who hear have released the name, and their UNSUBSCRIBE is on its way.
    local waited = (now - asked) / 1000
    if waited < ANSWER_MS then return math.ceil(math.min(math.max(waited, 1), POLL_MS, ANSWER_MS - waited)) end
  end
  if has_notes then call('zrem', vanished, 'asked', 'silent', 'taken', 'flushed', 'young') end
  passed_over = heard > 0
  if passed_over then note('silent', heard, MINUTE_MS) end
end

local function judge(unaccounted)
  local last = unrecorded and {} or call('zrange', vanished, '-1', '-1', 'withscores')
  local left = last[1] and (last[2] - microseconds()) / 1000 or 0
  has_notes = last[1] ~= nil
  if left <= 0 then return unaccounted and ask_listeners() or nil end
  if unaccounted then
    call('zrem', vanished, 'asked')
    publish(held_channel(), '') -- has its holders check that they are still at work
  end
  return math.ceil(math.min(left, POLL_MS)), last[1] ~= 'young' and last[1] or nil
end

-- Nothing if the name may be granted. `unaccounted`: it has no key, and this script did not see its holder leave.
local function held_back(unaccounted)
  verdict = verdict or {judge(unaccounted)}
  return verdict[1], verdict[2]
end

local function note_grant()
  if passed_over then note('taken', 1) end
  if has_notes then call('zrem', vanished, 'asked') end -- the new holder has not been asked
  passed_over, has_notes = false, false
end

-- Whether what ends in `ms` may be the moment that a force release leaves its holder. A TTL is never compared with the
-- time: the clock of Redis 6 runs on between the two readings, and the moment may even end there.
local function awaits_evicted(ms)
  local evicted = ms >= 0 and ms <= ANSWER_MS and noted('evicted')
  return evicted and (microseconds() - evicted <= (ANSWER_MS + 2) * 1000 or call('pttl', name) == 0)
end
