-- Compare-and-set: stores the fields after ARGV[1] only if that is still the head.
if (redis.call('HGET', key.entities, 'head') or '') ~= ARGV[1] then
  return 0
end
redis.call('HSET', key.entities, unpack(ARGV, 2))
return 1
