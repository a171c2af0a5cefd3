-- Takes the hold of `owner`, vanished or not. It has a moment to leave, whether it answers or not, and no more.
-- Replies 'held' if there was one, else 'gone'.
local owner, mode = unpack(ARGV)
-- uses: base, channels, vanished, KIND, queue, leaving
local held, now = evict(owner, ANSWER_MS), microseconds()
local lingers = tonumber(call('zscore', vanished, owner) or 0) > now
if not (held or lingers) then return 'gone' end

released = held and found == 'nothing' -- it had left, and only min_hold kept the name
if not released then
  call('zrem', vanished, owner) -- once a script has written, a full server lets it go on
  record(owner, EVICTED, BRIEF_MS)
  note('evicted', now)
  if not any_holder() then note('asked', now) end
end
pass_on(true, true)
publish(queue .. ':evicted', owner)
wake_redisson()
return 'held'
