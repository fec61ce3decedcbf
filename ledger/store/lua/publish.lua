-- Makes an imported ledger the live one, if the tenant is still empty.
-- KEYS: pairs of an imported key and its live name, the log's first. ARGV[1] the people key.

if redis.call('EXISTS', KEYS[1]) == 0 then
  -- Either this was sent twice, or the imported keys were lost.
  local done = redis.call('EXISTS', KEYS[2]) == 1 and redis.call('GET', KEYS[4]) == ARGV[1]
  return done and 'ok' or 'lost'
end
if redis.call('EXISTS', KEYS[2]) == 1 then return 'taken' end
for i = 1, #KEYS, 2 do
  redis.call('UNLINK', KEYS[i + 1])
  if redis.call('EXISTS', KEYS[i]) == 1 then
    redis.call('RENAME', KEYS[i], KEYS[i + 1])
    redis.call('PERSIST', KEYS[i + 1])
  end
end
return 'ok'
