-- Replaces bodies by pointers to the file that now holds them, and returns how many.
-- KEYS[1] the bodies, KEYS[2] the files to clean.
-- ARGV[1] the file's name, ARGV[2...] the bodies' keys.
-- The file stays listed for cleaning if a body was erased, or archived elsewhere, meanwhile.

if redis.call('HGET', KEYS[2], ARGV[1]) ~= 'draft' then return 0 end
-- A full server accepts a deletion, and then lets the rest of the script run and free memory.
redis.call('HDEL', KEYS[2], ARGV[1])
local moved = 0
for i = 2, #ARGV do
  local stored = redis.call('HGET', KEYS[1], ARGV[i])
  if stored and string.sub(stored, 1, 1) ~= 'a' then
    redis.call('HSET', KEYS[1], ARGV[i], 'a' .. ARGV[1])
    moved = moved + 1
  end
end
if moved < #ARGV - 1 then redis.call('HSET', KEYS[2], ARGV[1], '0') end
return moved
