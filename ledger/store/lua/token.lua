-- Puts a token on its RQ queue, unless one is there already.
-- KEYS[1] the queue, KEYS[2] the job, KEYS[3] RQ's set of queues.
-- KEYS[4] and KEYS[5] are optional: RQ's sets of workers, of the tenant's own queue and of KEYS[1].
-- ARGV[1] the job's id, ARGV[2] '1' to queue it even if a worker seems to hold it,
-- ARGV[3...] the job's fields and values.
-- Returns 1 if the tenant's own queue has workers, so that the caller issues a token there.

local own = KEYS[4] and redis.call('EXISTS', KEYS[4]) or 0
if own == 1 and redis.call('EXISTS', KEYS[5]) == 0 then return own end
-- A stock RQ worker that could not run the job keeps it as failed for a year. That is no token.
local status = redis.call('HGET', KEYS[2], 'status')
local exists = status == 'queued' or status == 'started'
if exists and ARGV[2] ~= '1' then return own end
local waiting = redis.call('LPOS', KEYS[1], ARGV[1])
if exists and waiting then return own end
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[2], unpack(ARGV, 3))
redis.call('SADD', KEYS[3], KEYS[1])
if not waiting then redis.call('RPUSH', KEYS[1], ARGV[1]) end
return own
