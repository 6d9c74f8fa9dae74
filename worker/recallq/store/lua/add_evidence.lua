#!lua
-- Adds to the two sums of evidence that each term has. Adding commutes, so replicas need no lock.
--
-- KEYS     per part, the hash of a set's evidence
-- ARGV[1]  MessagePack: per part, a list of {term id, first sum, second sum}
-- Returns  per part, the number of terms

local counts = {}
for j, terms in ipairs(cmsgpack.unpack(ARGV[1])) do
  for _, term in ipairs(terms) do
    local stored, first, second = redis.pcall('HGET', KEYS[j], term[1]), 0, 0
    if type(stored) == 'table' then -- The key is of the wrong type, which must not cost other sets.
      break
    end
    if stored and #stored == 16 then
      first, second = struct.unpack('<dd', stored)
    end
    redis.call('HSET', KEYS[j], term[1], struct.pack('<dd', first + term[2], second + term[3]))
  end
  counts[j] = #terms
end
return counts
