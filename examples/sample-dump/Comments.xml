<?xml version="1.0" encoding="utf-8"?>
<comments>
  <row Id="1" PostId="2" Score="5" Text="Does this work on old versions of Python too?" CreationDate="2020-01-16T11:52:33.402" UserId="25" ContentLicense="CC BY-SA 4.0" />
  <row Id="2" PostId="2" Score="0" Text="Only from 3.7. Before that, use `collections.OrderedDict.fromkeys` in the same way." CreationDate="2020-01-19T11:04:20.363" UserId="32" ContentLicense="CC BY-SA 4.0" />
  <row Id="3" PostId="3" Score="4" Text="Thanks, with `key=str.lower` this is exactly what I needed for a list of names." CreationDate="2020-01-16T05:40:33.513" UserId="49" ContentLicense="CC BY-SA 4.0" />
  <row Id="4" PostId="5" Score="0" Text="What if the file has no line breaks at all?" CreationDate="2020-02-10T10:45:51.785" UserId="58" ContentLicense="CC BY-SA 4.0" />
  <row Id="5" PostId="5" Score="0" Text="Then read it in blocks: `while block := f.read(65536): ...`" CreationDate="2020-02-11T16:00:56.240" UserId="2" ContentLicense="CC BY-SA 4.0" />
  <row Id="6" PostId="6" Score="3" Text="This still reads the whole file into memory, which is the problem in the question." CreationDate="2020-02-11T17:01:19.435" UserId="44" ContentLicense="CC BY-SA 4.0" />
  <row Id="7" PostId="8" Score="3" Text="Why not just write `basket = basket or []`?" CreationDate="2020-02-21T05:12:48.499" UserId="36" ContentLicense="CC BY-SA 4.0" />
  <row Id="8" PostId="8" Score="1" Text="Because an empty list that the caller passes in would be replaced, and the caller would never see the item." CreationDate="2020-02-22T02:57:28.756" UserId="44" ContentLicense="CC BY-SA 4.0" />
  <row Id="9" PostId="10" Score="4" Text="`utcnow` is deprecated since Python 3.12, because it returns a naive object with no time zone." CreationDate="2024-01-02T07:57:25.254" UserId="60" ContentLicense="CC BY-SA 4.0" />
  <row Id="10" PostId="10" Score="1" Text="I lost a day to this. Calling `.timestamp()` on the result treats it as local time." CreationDate="2024-01-04T18:07:16.368" UserId="41" ContentLicense="CC BY-SA 4.0" />
  <row Id="11" PostId="11" Score="5" Text="This should be the first answer now." CreationDate="2023-12-31T08:26:46.266" UserId="22" ContentLicense="CC BY-SA 4.0" />
  <row Id="12" PostId="13" Score="5" Text="I get a 415 error with this code." CreationDate="2020-03-30T17:02:04.680" UserId="13" ContentLicense="CC BY-SA 4.0" />
  <row Id="13" PostId="13" Score="4" Text="That means the header is missing. Add it to the request, or pass `force=True` to ignore it." CreationDate="2020-03-31T21:02:03.950" UserId="57" ContentLicense="CC BY-SA 4.0" />
  <row Id="14" PostId="13" Score="4" Text="The header was the problem, thanks." CreationDate="2020-04-02T18:28:39.554" UserId="26" ContentLicense="CC BY-SA 4.0" />
  <row Id="15" PostId="15" Score="5" Text="Is the sort stable when two words have the same count?" CreationDate="2020-04-17T13:21:36.436" UserId="12" ContentLicense="CC BY-SA 4.0" />
  <row Id="16" PostId="15" Score="5" Text="Yes, equal items keep their original order, even with `reverse=True`." CreationDate="2020-04-18T23:02:02.912" UserId="50" ContentLicense="CC BY-SA 4.0" />
  <row Id="17" PostId="16" Score="5" Text="Much shorter than my loop, and it is faster on a large file too." CreationDate="2020-04-16T13:21:20.074" UserId="33" ContentLicense="CC BY-SA 4.0" />
  <row Id="18" PostId="18" Score="0" Text="Avoid `shell=True` if any part of the command comes from a user." CreationDate="2020-04-25T19:38:32.314" UserId="31" ContentLicense="CC BY-SA 4.0" />
  <row Id="19" PostId="19" Score="4" Text="This answer is outdated. That module was removed in Python 3." CreationDate="2020-04-26T19:39:36.561" UserId="38" ContentLicense="CC BY-SA 4.0" />
  <row Id="20" PostId="21" Score="4" Text="From twelve minutes to two seconds. Thank you!" CreationDate="2020-05-16T04:11:33.726" UserId="59" ContentLicense="CC BY-SA 4.0" />
  <row Id="21" PostId="21" Score="1" Text="Note that `DataFrame.append` no longer exists, so this is also the only way that still works without `concat`." CreationDate="2020-05-19T09:45:30.571" UserId="26" ContentLicense="CC BY-SA 4.0" />
  <row Id="22" PostId="23" Score="4" Text="A list does not work here, it has to be a tuple. I just tried it." CreationDate="2020-06-02T14:07:18.417" UserId="47" ContentLicense="CC BY-SA 4.0" />
  <row Id="23" PostId="25" Score="3" Text="With thousands of files the second version opens too many connections." CreationDate="2020-06-07T05:33:59.972" UserId="4" ContentLicense="CC BY-SA 4.0" />
  <row Id="24" PostId="25" Score="2" Text="`Promise.allSettled` is useful if one failure should not hide the other results." CreationDate="2020-06-09T01:23:04.994" UserId="37" ContentLicense="CC BY-SA 4.0" />
  <row Id="25" PostId="27" Score="0" Text="Newer engines have `toSorted`, which returns a copy for you." CreationDate="2020-06-25T16:39:26.722" UserId="35" ContentLicense="CC BY-SA 4.0" />
  <row Id="26" PostId="27" Score="6" Text="Why does `(a, b) =&gt; a &gt; b` not work?" CreationDate="2020-06-27T17:43:37.824" UserId="40" ContentLicense="CC BY-SA 4.0" />
  <row Id="27" PostId="27" Score="4" Text="The function must return a negative number when a &lt; b, and a boolean is never negative." CreationDate="2020-06-29T00:11:54.263" UserId="2" ContentLicense="CC BY-SA 4.0" />
  <row Id="28" PostId="29" Score="4" Text="This turns dates into strings and drops every property whose value is `undefined`." CreationDate="2020-07-19T15:39:17.710" UserId="52" ContentLicense="CC BY-SA 4.0" />
  <row Id="29" PostId="30" Score="6" Text="Works well, though class instances come back as plain objects." CreationDate="2024-05-20T08:52:10.058" UserId="44" ContentLicense="CC BY-SA 4.0" />
  <row Id="30" PostId="32" Score="2" Text="So logging `count` on the next line will always show the old value?" CreationDate="2020-07-26T21:08:58.074" UserId="8" ContentLicense="CC BY-SA 4.0" />
  <row Id="31" PostId="32" Score="1" Text="Right. The new value is only visible in the next render." CreationDate="2020-07-29T21:06:29.058" UserId="23" ContentLicense="CC BY-SA 4.0" />
  <row Id="32" PostId="34" Score="5" Text="I had forgotten the height on &lt;body&gt;, which is why nothing moved." CreationDate="2020-08-09T15:07:20.961" UserId="46" ContentLicense="CC BY-SA 4.0" />
  <row Id="33" PostId="35" Score="3" Text="That tag is obsolete, and it does nothing for the vertical position." CreationDate="2020-08-08T09:43:39.759" UserId="8" ContentLicense="CC BY-SA 4.0" />
  <row Id="34" PostId="37" Score="2" Text="But it works in my unit test with two literals. Why?" CreationDate="2020-08-13T19:30:12.521" UserId="58" ContentLicense="CC BY-SA 4.0" />
  <row Id="35" PostId="37" Score="1" Text="The compiler interns literals, so they are the same object. A string read at run time is not." CreationDate="2020-08-16T13:29:13.296" UserId="39" ContentLicense="CC BY-SA 4.0" />
  <row Id="36" PostId="39" Score="1" Text="I get UnsupportedOperationException when the List&lt;String&gt; comes from `List.of`." CreationDate="2020-08-28T14:38:39.900" UserId="29" ContentLicense="CC BY-SA 4.0" />
  <row Id="37" PostId="39" Score="5" Text="Those lists cannot be changed, which is why the answer copies it first." CreationDate="2020-08-31T06:21:15.543" UserId="28" ContentLicense="CC BY-SA 4.0" />
  <row Id="38" PostId="41" Score="4" Text="I get MalformedInputException on a file from an old program." CreationDate="2020-09-18T02:10:52.939" UserId="42" ContentLicense="CC BY-SA 4.0" />
  <row Id="39" PostId="41" Score="5" Text="Then the file is not UTF-8. Pass its charset as the second argument." CreationDate="2020-09-18T05:54:49.307" UserId="37" ContentLicense="CC BY-SA 4.0" />
  <row Id="40" PostId="43" Score="0" Text="Compile with `-Wall` and the compiler warns about this." CreationDate="2020-10-15T01:37:56.283" UserId="20" ContentLicense="CC BY-SA 4.0" />
  <row Id="41" PostId="43" Score="0" Text="Making the array static also works, but it is not safe with threads." CreationDate="2020-10-15T08:55:37.175" UserId="20" ContentLicense="CC BY-SA 4.0" />
  <row Id="42" PostId="45" Score="0" Text="In C++20 you can write `std::erase(v, 0)` instead." CreationDate="2020-11-09T02:30:37.430" UserId="36" ContentLicense="CC BY-SA 4.0" />
  <row Id="43" PostId="45" Score="0" Text="Do not forget the second argument to erase, or only one element is removed." CreationDate="2020-11-12T09:42:58.644" UserId="38" ContentLicense="CC BY-SA 4.0" />
  <row Id="44" PostId="47" Score="6" Text="My book uses auto_ptr for this. Is it the same thing?" CreationDate="2020-12-06T21:15:03.141" UserId="46" ContentLicense="CC BY-SA 4.0" />
  <row Id="45" PostId="47" Score="0" Text="No, `auto_ptr` was deprecated and then removed in C++17." CreationDate="2020-12-09T05:41:40.426" UserId="25" ContentLicense="CC BY-SA 4.0" />
  <row Id="46" PostId="49" Score="1" Text="Remember `using System.Linq;` at the top of the file, or the method is not found." CreationDate="2020-12-15T10:35:35.454" UserId="32" ContentLicense="CC BY-SA 4.0" />
  <row Id="47" PostId="51" Score="6" Text="There was indeed one order with no customer. I would never have found that." CreationDate="2020-12-22T14:59:02.175" UserId="26" ContentLicense="CC BY-SA 4.0" />
  <row Id="48" PostId="51" Score="0" Text="Add an index on `orders.customer_id` if the table is large." CreationDate="2020-12-26T00:03:19.092" UserId="11" ContentLicense="CC BY-SA 4.0" />
  <row Id="49" PostId="52" Score="4" Text="On my database both queries have the same plan." CreationDate="2020-12-24T07:12:44.202" UserId="51" ContentLicense="CC BY-SA 4.0" />
  <row Id="50" PostId="54" Score="4" Text="What happens if two rows have the same time?" CreationDate="2021-01-01T19:18:48.717" UserId="23" ContentLicense="CC BY-SA 4.0" />
  <row Id="51" PostId="54" Score="6" Text="You get either one. Add the id to the ORDER BY to make the result stable." CreationDate="2021-01-05T05:41:56.779" UserId="44" ContentLicense="CC BY-SA 4.0" />
  <row Id="52" PostId="56" Score="1" Text="Tested with o.brien@example.com and with a quote in the name. Both work." CreationDate="2021-01-17T06:53:50.442" UserId="11" ContentLicense="CC BY-SA 4.0" />
  <row Id="53" PostId="56" Score="1" Text="Can I use a placeholder for the table name as well?" CreationDate="2021-01-20T16:58:30.928" UserId="18" ContentLicense="CC BY-SA 4.0" />
  <row Id="54" PostId="56" Score="4" Text="No, only for values. Check a table name against a fixed list." CreationDate="2021-01-23T13:32:11.753" UserId="33" ContentLicense="CC BY-SA 4.0" />
  <row Id="55" PostId="57" Score="0" Text="The `mysql_*` functions are out of date and were removed in PHP 7." CreationDate="2021-01-18T13:12:43.339" UserId="19" ContentLicense="CC BY-SA 4.0" />
  <row Id="56" PostId="59" Score="4" Text="I used `--hard` by mistake. Is my work gone?" CreationDate="2021-01-30T00:47:34.214" UserId="36" ContentLicense="CC BY-SA 4.0" />
  <row Id="57" PostId="59" Score="2" Text="Not if it was committed. Find the commit in `git reflog` and reset to it." CreationDate="2021-02-01T22:20:43.327" UserId="3" ContentLicense="CC BY-SA 4.0" />
  <row Id="58" PostId="61" Score="2" Text="Warn your team first, because their copy is deleted when they pull." CreationDate="2021-02-15T11:21:10.243" UserId="8" ContentLicense="CC BY-SA 4.0" />
  <row Id="59" PostId="63" Score="2" Text="What is the second line for?" CreationDate="2021-03-06T16:55:44.301" UserId="24" ContentLicense="CC BY-SA 4.0" />
  <row Id="60" PostId="63" Score="4" Text="If nothing matches, the shell leaves the pattern as it is, and that line skips it." CreationDate="2021-03-10T01:12:26.409" UserId="35" ContentLicense="CC BY-SA 4.0" />
  <row Id="61" PostId="64" Score="0" Text="The quotes around the pattern matter. Without them the shell expands it first." CreationDate="2021-03-08T01:52:58.344" UserId="51" ContentLicense="CC BY-SA 4.0" />
  <row Id="62" PostId="66" Score="0" Text="It was the second one. I thought `EXPOSE` was enough." CreationDate="2021-03-11T02:35:39.013" UserId="53" ContentLicense="CC BY-SA 4.0" />
  <row Id="63" PostId="66" Score="0" Text="`EXPOSE` is only documentation, it does not publish anything." CreationDate="2021-03-14T10:21:52.260" UserId="13" ContentLicense="CC BY-SA 4.0" />
  <row Id="64" PostId="68" Score="1" Text="With `%v` the message is the same but the chain is lost, so it is easy to miss." CreationDate="2021-03-22T04:37:57.304" UserId="11" ContentLicense="CC BY-SA 4.0" />
  <row Id="65" PostId="70" Score="4" Text="Why `&amp;str` and not `&amp;String`?" CreationDate="2021-04-17T11:20:30.244" UserId="59" ContentLicense="CC BY-SA 4.0" />
  <row Id="66" PostId="70" Score="4" Text="It accepts both literals and owned strings, so the function is easier to call." CreationDate="2021-04-20T13:10:29.619" UserId="17" ContentLicense="CC BY-SA 4.0" />
  <row Id="67" PostId="72" Score="0" Text="Neither handles an escaped quote inside the string. For real JSON, use a parser." CreationDate="2021-05-07T03:05:03.205" UserId="51" ContentLicense="CC BY-SA 4.0" />
  <row Id="68" PostId="74" Score="3" Text="Create the decimal from a string. `Decimal(0.1)` copies the error from the float." CreationDate="2021-06-07T03:47:17.857" UserId="5" ContentLicense="CC BY-SA 4.0" />
  <row Id="69" PostId="74" Score="2" Text="The comparison with one third finally made this clear to me." CreationDate="2021-06-07T10:30:04.968" UserId="39" ContentLicense="CC BY-SA 4.0" />
  <row Id="70" PostId="76" Score="4" Text="On Windows the second line is `.venv\Scripts\activate`." CreationDate="2021-07-07T16:17:45.979" UserId="56" ContentLicense="CC BY-SA 4.0" />
  <row Id="71" PostId="76" Score="5" Text="My editor was using the system interpreter. Fixed now." CreationDate="2021-07-10T06:32:41.993" UserId="23" ContentLicense="CC BY-SA 4.0" />
  <row Id="72" PostId="79" Score="6" Text="I get an error that my lambda cannot be pickled." CreationDate="2021-07-16T02:11:38.463" UserId="29" ContentLicense="CC BY-SA 4.0" />
  <row Id="73" PostId="79" Score="4" Text="The function has to be defined at the top level of a module, so that the workers can import it." CreationDate="2021-07-16T11:14:50.959" UserId="42" ContentLicense="CC BY-SA 4.0" />
  <row Id="74" PostId="81" Score="2" Text="The parentheses are needed because `&amp;` binds more tightly than `&gt;` and `&lt;`." CreationDate="2021-07-29T23:40:10.528" UserId="51" ContentLicense="CC BY-SA 4.0" />
  <row Id="75" PostId="83" Score="6" Text="You can silence it with `!`, but then the error just moves to run time." CreationDate="2021-08-25T22:58:11.540" UserId="39" ContentLicense="CC BY-SA 4.0" />
  <row Id="76" PostId="85" Score="4" Text="This had no effect for me until I moved it above my other imports." CreationDate="2021-08-31T10:55:09.539" UserId="56" ContentLicense="CC BY-SA 4.0" />
  <row Id="77" PostId="85" Score="0" Text="`basicConfig` does nothing if a handler already exists, unless you pass `force=True`." CreationDate="2021-08-31T18:13:51.143" UserId="2" ContentLicense="CC BY-SA 4.0" />
  <row Id="78" PostId="87" Score="6" Text="For this case `words.group_by(&amp;:length)` is even shorter." CreationDate="2021-09-22T19:16:41.654" UserId="10" ContentLicense="CC BY-SA 4.0" />
  <row Id="79" PostId="89" Score="6" Text="I tried `mode: &quot;no-cors&quot;` and the error went away, but the response is empty." CreationDate="2021-09-29T02:43:32.256" UserId="10" ContentLicense="CC BY-SA 4.0" />
  <row Id="80" PostId="89" Score="6" Text="That mode hides the response from your script, so it is not a solution." CreationDate="2021-10-02T19:22:52.893" UserId="56" ContentLicense="CC BY-SA 4.0" />
  <row Id="81" PostId="91" Score="1" Text="`default=str` is a quick way to do it, but it hides mistakes with other types." CreationDate="2021-10-13T16:47:46.986" UserId="58" ContentLicense="CC BY-SA 4.0" />
  <row Id="82" PostId="92" Score="0" Text="The result of that is not JSON." CreationDate="2021-10-14T17:12:36.957" UserId="50" ContentLicense="CC BY-SA 4.0" />
</comments>
