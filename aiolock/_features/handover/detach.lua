-- Raises a hold's time left to `ttl` ms. Replies {'held', its expiry in ms} or {'gone'}.
local owner, mode, ttl = unpack(ARGV)
-- uses: base, extension, KIND, KIND_transfer
open()
local description = description_of(owner)
if not description then return {'gone'} end
local expiry = math.max(expiry_of(owner), math.floor(microseconds() / 1000) + ttl)
rewrite(owner, owner, expiry, extended(description, tonumber(ttl)))
return {'held', expiry}
