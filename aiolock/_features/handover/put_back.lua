-- Undoes adopt.lua: `to` gets its hold again, with the expiry in ms and the fence that it had. Replies 'held' or 'gone'.
local owner, mode, to, expiry, fence = unpack(ARGV)
-- uses: KIND, queue, KIND_transfer
open()
local description = description_of(owner)
if not description then return 'gone' end
rewrite(owner, to, tonumber(expiry), fence .. description:match(' .*'))
announce()
return 'held'
