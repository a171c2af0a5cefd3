-- Keeps a name from being granted while a holder whose key has vanished is still at work.
--
-- A subscription survives whatever happens to keys, so each hold listens on a channel once it is 0.25 s old. Before a
-- name without a key is granted, we publish there. Whoever hears has ANSWER_MS to record itself (linger.lua), and is
-- then waited for until its release or its deadline. Listeners that stay silent are counted, and not waited for again.
-- A hold that is too young to listen is inferred from its waiters, and given the time to come of age.
--
-- All of this is one sorted set. Times are in microseconds.
--   <owner>      its deadline; or EVICTED or RELEASED, if somebody else has ended its hold
--   young        until when we wait for holds that don't listen yet
-- The other members are notes, whose numbers are negated so that they sort below every deadline:
--   asked        when listeners were asked to answer
--   silent       how many never did
--   taken        the name was granted after they were counted, and not released: one may now be its holder
--   flushed      when every key was found missing
--   evicted      when a hold was last force-released
--   dismissed    when all vanished holders were force-released
-- uses: base
-- gives: unrecorded, is_queued, record, note, noted
-- gives: ANSWER_MS, POLL_MS, WAKE_MS, YOUTH_MS, BRIEF_MS, MINUTE_MS, EVICTED, RELEASED
local ANSWER_MS, POLL_MS = 750, 50
local WAKE_MS, YOUTH_MS = 50, 350 -- for waiters to show themselves; for a hold to begin listening
local BRIEF_MS, MINUTE_MS = 5000, 60000
local EVICTED, RELEASED = 0, 1
local unrecorded = false -- the set is known not to exist

-- Whether the name has a queue. The same command looks for this set, since EXISTS counts a key each time it is named.
local function is_queued()
  local count = call('exists', queue, vanished, vanished)
  unrecorded = count < 2
  return count % 2 == 1
end

local function record(member, score, ms)
  unrecorded = false
  call('zadd', vanished, int(score), member)
  if call('pttl', vanished) < ms then call('pexpire', vanished, int(ms)) end
end

local function note(word, number, ms) record(word, -number, ms or BRIEF_MS) end

local function noted(word)
  local score = call('zscore', vanished, word)
  return score and -score
end
