-- Changes a file's status among the files to clean (KEYS[1]), unless it changed since it was read.
-- ARGV[1] the file's name, ARGV[2] the status as read, ARGV[3] the new one. '' means not listed.

if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
-- A full server accepts a deletion and then lets the script go on, so it can still be archived.
redis.call('HDEL', KEYS[1], ARGV[1])
if ARGV[3] ~= '' then redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end
return 1
