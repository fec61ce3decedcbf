-- Moves a log (KEYS[1]) and its bodies (KEYS[2]) to KEYS[3] and KEYS[4], in one step.
-- The list of such logs (KEYS[5]) keeps the people key (KEYS[6]) under which this one was written,
-- because erasure needs it to find a person there.

redis.call('HSET', KEYS[5], KEYS[3], redis.call('GET', KEYS[6]) or '')
if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('RENAME', KEYS[2], KEYS[4]) end
redis.call('RENAME', KEYS[1], KEYS[3])
return 1
