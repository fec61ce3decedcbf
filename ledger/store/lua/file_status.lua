-- Changes a file's mark among the leftovers (KEYS[1]), if it is still the one that was read.
-- ARGV[1] the file's name, ARGV[2] the mark as read ('' for none), ARGV[3] the new one (likewise).

if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HDEL', KEYS[1], ARGV[1]) -- First, so that a full server can still be archived.
if ARGV[3] ~= '' then redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end
return 1
