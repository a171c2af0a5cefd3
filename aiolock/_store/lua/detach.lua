-- Raises a hold's time left to ARGV[3] ms, and replies with its expiry in ms, or 0 if it is gone. ARGV[2]: the mode.
local owner = ARGV[1]

open()
if not description_of(owner) then return 0 end
call('pexpire', name, int(call('pttl', name) + 1)) -- once a script has written, a full server lets it go on
regrant(owner, tonumber(ARGV[3]))
redescribe(owner, extended(description_of(owner), tonumber(ARGV[3])))
return expiry_of(owner)
