-- Reads the events whose seqs are in ARGV[1] (JSON), and the earlier events of their subjects.
-- It goes back only to the seq in ARGV[2], which it leaves out.
-- It passes over those that the stream lacks, and stops early so as not to hold the server up.
-- KEYS[1] the log.

local found = {}
for _, seq in ipairs(cjson.decode(ARGV[1])) do
  while seq and (tonumber(seq) or 0) > tonumber(ARGV[2]) and #found < 1000 do
    local entry = redis.call('XRANGE', KEYS[1], seq, seq)[1]
    found[#found + 1] = entry
    seq = entry and entry[2][5] == 'prev' and entry[2][6]
  end
end
return found
