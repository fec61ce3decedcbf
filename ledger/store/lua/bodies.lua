-- Reads the first of the bodies named in ARGV[1] (JSON), as many as fit in bounded memory.
-- KEYS[1] the bodies.

local found, room, files = {}, 8 * 1024 * 1024, {}
for i, key in ipairs(cjson.decode(ARGV[1])) do
  local stored = redis.call('HGET', KEYS[1], key)
  found[i] = stored
  if stored then
    room = room - #stored
    if string.sub(stored, 1, 1) == 'a' and not files[stored] then -- A pointer to an archive file.
      files[stored], room = true, room - 2 * 1024 * 1024
    end
    if room < 0 then break end
  end
end
return found
