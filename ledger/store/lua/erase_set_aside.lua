-- Deletes the bodies that ARGV names from a log that was set aside (KEYS[1]), and returns how many
-- there were. The server's own file then joins the files to clean (KEYS[2]), as in `commit.lua`.

local count = redis.call('HDEL', KEYS[1], unpack(ARGV))
if count > 0 then redis.call('HSET', KEYS[2], '#', table.concat(redis.call('TIME'), '.')) end
return count
