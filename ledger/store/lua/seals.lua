-- Returns how many seals have left Redis, and those from ARGV[1] to before ARGV[2] that have not.
-- KEYS[1] the seals, KEYS[2] the attachment.

local gone = tonumber(redis.call('HGET', KEYS[2], 'seals') or 0)
local first, stop = math.max(tonumber(ARGV[1]) - gone, 0), tonumber(ARGV[2]) - gone
return {gone, stop > first and redis.call('LRANGE', KEYS[1], first, stop - 1) or {}}
