-- Turns the write hold of `owner` into a read hold, and lets readers in. Replies 'held' or 'gone'.
local owner, mode = unpack(ARGV)
-- uses: expiries, shared, queue
open()
local entry = entry_of(owner)
if not entry or entry.count == '0' then return 'gone' end
expire_at(select(2, extreme(true))) -- once a script has written, a full server lets it go on
store(owner, 'read', entry.expiry, entry.count, entry.about)
advance()
announce()
tidy_up()
return 'held'
