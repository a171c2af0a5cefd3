-- Grants the name, with a reply as answers.lua says. It needs nothing of the queue.
-- uses: base, fence, KIND, hold_back
-- gives: take, granted_before
local function take(owner, mode, ttl, who, skipped)
  local now = microseconds()
  local fence = record_fence(now, now)
  grant(owner, mode, ttl, describe(fence, now, who))
  note_grant()
  return {'granted', fence, skipped and 1 or 0}
end

local function granted_before(description) return {'granted', tonumber(description:match('^%d+')), 0} end
