-- A holder's description remembers the longest TTL that it has asked for, if that was more than usual. So a renewal
-- can tell an extension, which it must leave, from a step back of the server's clock, which it undoes.
-- No label or task name can imitate this: their quotes are escaped. A hold that has a token is never extended so.
-- gives: longest_in, extended
local function longest_in(description) return tonumber(description:match(',{"longest":(%d+)}%]$')) or 0 end

local function extended(description, ms)
  if ms <= longest_in(description) or description:find('"}%]$') then return description end
  return description:gsub(',{"longest":%d+}%]$', ']'):sub(1, -2) .. string.format(',{"longest":%.0f}]', ms)
end
