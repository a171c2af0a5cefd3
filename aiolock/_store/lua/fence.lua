-- Fences, and the description that is stored with each holder.
-- uses: base
-- gives: record_fence, describe

-- Records a fence, or the next one above the last if `exact` is false, and returns it
-- and the last.
local function record_fence(fence, now, exact)
  local last = tonumber(call('set', last_fence, int(fence), 'px', '60000', 'get'))
  if last and last >= fence then fence = exact and last or last + 1 end
  -- Keep it until the clock is a minute past it.
  if fence > now then call('set', last_fence, int(fence), 'px', int(60000 + math.ceil((fence - now) / 1000))) end
  return fence, last
end

local function describe(fence, now, who)
  return string.format('%.0f %.0f ', fence, math.floor(now / 1000)) .. who
end
