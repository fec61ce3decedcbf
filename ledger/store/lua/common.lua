-- This is put in front of every script that touches a tenant.
-- KEYS[1] log, KEYS[2] bodies, KEYS[3] state, KEYS[4] index. ARGV[1] the newest format of
-- projections that the caller reads. It reads every earlier one too.
--
-- No script has a `#!lua` line, which fakeredis cannot read. Without one, a full server refuses a
-- script at its first write or not at all, provided that write is one that adds memory.

local LOG, BODIES, STATE, INDEX = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local function digits(number)
  return string.format('%.0f', number)
end

-- Returns the seq and the time of the last event.
local function log_head()
  local last = redis.call('XREVRANGE', LOG, '+', '-', 'COUNT', 1)[1]
  if not last then return 0, 0 end
  return tonumber(string.match(last[1], '^%d+')), tonumber(last[2][4]) or 0
end

local function now_us(not_before)
  local time = redis.call('TIME')
  return math.max(tonumber(time[1]) * 1000000 + tonumber(time[2]), not_before)
end

-- Returns why the projections cannot be trusted at this head, or nil. The index always holds the
-- member '#', so that a lost index does not read as an empty one.
local function distrust(head)
  local marks = redis.call('HMGET', STATE, '#position', '#format')
  local position, format = tonumber(marks[1] or 0), tonumber(marks[2] or 0)
  if format > tonumber(ARGV[1]) then return {'newer'} end
  if position > head then return {'ahead', position, head} end
  if head == 0 then return nil end
  if position < head or format == 0 or not redis.call('ZSCORE', INDEX, '#') then
    return {'behind'}
  end
end

-- Records where the projections stand. Their format only ever rises.
local function mark_position(position, format)
  format = math.max(format, tonumber(redis.call('HGET', STATE, '#format') or 0))
  redis.call('HSET', STATE, '#position', position, '#format', digits(format))
end

-- Lua can pass only so many arguments at once. The step is even, so pairs stay together.
local function in_chunks(command, key, arguments, into)
  for first = 1, #arguments, 2000 do
    local last = math.min(first + 1999, #arguments)
    local reply = redis.call(command, key, unpack(arguments, first, last))
    if into then
      for i = 1, last - first + 1 do into[first + i - 1] = reply[i] end
    end
  end
  return into
end

