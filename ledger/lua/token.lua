-- Puts a drain token on its RQ queue, unless one is there already.
-- KEYS[1] the queue, KEYS[2] the job, KEYS[3] RQ's set of queues.
-- ARGV[1] the job's id, ARGV[2] '1' to queue it even if a worker seems to hold it,
-- ARGV[3...] the job's fields and values.

if ARGV[2] ~= '1' and redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
local waiting = redis.call('LPOS', KEYS[1], ARGV[1])
if waiting and redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('HSET', KEYS[2], unpack(ARGV, 3))
redis.call('SADD', KEYS[3], KEYS[1])
if not waiting then redis.call('RPUSH', KEYS[1], ARGV[1]) end
return 1
