-- Moves a hold from one owner to another, ahead of the queue. Running it again only refreshes what it did.
-- ARGV: the new owner, the mode, the old owner, the new TTL, the new holder's JSON, the first grant's min_hold in ms.
-- Replies with the new fence, or 0 if neither owner has the hold.
local owner, from, ttl, who, min_hold = ARGV[1], ARGV[3], tonumber(ARGV[4]), ARGV[5], tonumber(ARGV[6])

open()
local description = regrant(owner, ttl)
if description then return tonumber(description:match('^%d+')) end
description = description_of(from)
if not description then return 0 end

local now = microseconds()
local granted = description:match(' (%d+)') -- min_hold counts from the first grant
local fence = record_fence(math.max(now, (granted + 1) * 1000), now) -- a later ms marks it as adopted
local now_ms = math.floor(now / 1000)
transfer(from, owner, math.max(now_ms + ttl, math.min(granted, now_ms) + min_hold), int(fence) .. ' ' .. granted .. ' ' .. who)
announce()
return fence
