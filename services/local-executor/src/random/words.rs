//! The words of `random_pet`.

pub(super) const ANIMALS: &str = "
    aardvark albatross alpaca anchovy antelope armadillo auk avocet axolotl baboon badger barnacle
    barracuda bat beaver beetle bison bittern bluebird boar bobcat bonobo buffalo bullfinch
    bumblebee bunting bustard buzzard camel canary capybara caracal caribou carp cassowary catfish
    chamois cheetah chinchilla chipmunk cicada civet clam cobra cockatoo cod condor coot cormorant
    cougar coyote crab crane crayfish cricket crow cuckoo curlew cuttlefish deer dingo dipper
    dolphin donkey dormouse dove dragonfly duck dugong dunlin eagle echidna eel egret eider eland
    elephant elk emu ermine falcon ferret finch firefly flamingo flounder fox frog fulmar gannet
    gazelle gecko gerbil gibbon giraffe gnu goat godwit goldfinch goose gopher gorilla grebe grouse
    guanaco gull guppy haddock halibut hamster hare harrier hawk hedgehog heron herring hippo hoopoe
    hornbill horse hyrax ibex ibis iguana impala jackal jackdaw jaguar jay jerboa kangaroo kestrel
    kingfisher kite kiwi koala krill kudu lapwing lark lemming lemur leopard limpet linnet lion
    lizard llama lobster loon loris lynx macaw mackerel magpie mallard manatee mandrill mantis
    marlin marmot marten meerkat merlin mink minnow mole mongoose moose moth mouse mule mussel
    narwhal nautilus newt nightjar numbat nuthatch ocelot octopus okapi opossum orca oriole oryx
    osprey ostrich otter owl oyster panda pangolin panther parrot partridge peacock pelican penguin
    perch petrel pheasant pigeon pika pike pipit platypus plover pony porcupine porpoise prawn
    puffin puma python quail quetzal quokka rabbit raccoon raven reindeer rhino robin rook sable
    salamander salmon sandpiper sardine scallop seahorse seal serval shark sheep shrew shrimp siskin
    skua sloth snail snipe sparrow squid squirrel starfish starling stoat stork sturgeon swallow
    swan tamarin tapir tarsier teal tern thrush tiger toad tortoise toucan trout tuna turbot turtle
    urchin vicuna vole wagtail wallaby walrus warbler weasel whale wigeon wolf wombat woodpecker
    wren yak zebra";

pub(super) const ADJECTIVES: &str = "
    able active agile airy alert amber amiable ample ardent artful astute avid awake azure balmy
    blithe blue bold bonny bouncy brainy brave breezy bright brisk bronze bubbly busy calm candid
    canny capable careful casual cheery chief chipper civil classic clean clear clever cloudy
    coastal comic composed cool copper coral cordial cosmic cozy crafty crimson crisp curious curly
    dainty dandy dapper daring dashing deft devoted dewy diligent direct dreamy driven dusky dutiful
    eager early earnest easy elated elegant eminent epic equal exact expert fabled fair faithful
    famous fancy fast fearless festive fiery fine firm fit fleet fluent fluffy fond frank free fresh
    friendly frosty frugal funny fuzzy gallant genial gentle giant gifted glad gleaming glossy
    golden graceful grand grateful great green handy happy hardy hazel healthy hearty helpful heroic
    honest hopeful humble icy ideal indigo intent ivory jade jaunty jolly jovial joyful keen kind
    lanky leafy learned level light likely limber lithe lively lofty loyal lucid lucky lunar lush
    magic major mellow merry mighty mild mindful minty misty modern modest mossy musical natural
    neat nifty nimble noble novel olive open orderly patient peaceful peppy perky placid playful
    pleasant plucky plush poetic poised polar polite precise prime prompt proper proud prudent
    purple quaint quick quiet radiant rapid rare ready regal relaxed robust rosy round royal ruby
    rugged rustic safe sage sandy savvy scarlet secure serene sharp shiny shrewd silent silky silver
    sincere skilled sleek smart smooth snappy snowy snug social soft solar solid sonic sound speedy
    spirited splendid sporty spry stable starry stately steady stellar stoic stout striped strong
    sturdy suave subtle sunny super supple sure sweet swift tactful tall tame tawny tender thrifty
    tidy timely tireless tough tranquil trim true trusty upbeat upright urban valiant vast velvet
    verdant violet vital vivid warm watchful wavy welcome wild willing windy wise witty woolly
    worthy young zany zesty zippy";

pub(super) const ADVERBS: &str = "
    ably actively amply aptly awfully barely boldly briefly brightly briskly broadly calmly
    certainly cheerfully chiefly clearly cleverly closely daily dearly deeply deftly duly eagerly
    easily entirely equally evenly exactly fairly finally firmly fondly frankly freely freshly fully
    gently gladly grandly greatly happily highly honestly hugely humbly ideally justly keenly kindly
    largely lately lightly loudly loyally mainly merrily mildly mostly namely nearly neatly newly
    nicely nimbly nobly notably oddly openly partly plainly politely promptly properly proudly
    purely quickly quietly rarely readily really richly rightly roughly safely simply slightly
    slowly smoothly softly solidly steadily strongly subtly suddenly surely sweetly swiftly totally
    truly usually utterly vastly vividly warmly wholly widely wildly wisely";
